#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "tests/cache_server/fixtures.h"

namespace stoker::test {

// A server that misbehaves to order. It takes one request on each connection.
class FakeServer {
 public:
  explicit FakeServer(std::function<void(const Socket&)> behave) {
    listener_.listen();
    thread_ = std::thread([this, behave = std::move(behave)] {
      while (const Socket connection = listener_.accept()) {
        record(connection.receive_until("\r\n\r\n"));
        behave(connection);
        connection.receive_all();
      }
    });
  }

  // Gives every request the same answer.
  FakeServer(int status, const std::string& body, const std::string& type = "text/plain")
      : FakeServer(
            [=](const Socket& socket) { socket.send(header(status, body.size(), type) + body); }) {}

  ~FakeServer() {
    listener_.shut_down();
    thread_.join();
  }

  static std::string header(int status, size_t length, const std::string& type = "text/plain") {
    return "HTTP/1.1 " + std::to_string(status) +
           " X\r\nConnection: close\r\nContent-Type: " + type +
           "\r\nContent-Length: " + std::to_string(length) + "\r\n\r\n";
  }

  std::string url() const { return "http://127.0.0.1:" + std::to_string(listener_.port()); }

  std::vector<std::string> requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

 private:
  void record(std::string request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(std::move(request));
  }

  Socket listener_ = Socket::bind_any();
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace stoker::test
