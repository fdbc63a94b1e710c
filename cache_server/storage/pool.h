#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace stoker::cache_server {

// Idle connections, which one thread at a time may use. One that fails is simply not given back.
template <typename Connection>
class Pool {
 public:
  // Null if there is none.
  std::unique_ptr<Connection> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  void give_back(std::unique_ptr<Connection> connection) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(connection));
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    idle_.clear();
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace stoker::cache_server
