#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

#include "cache_server/content.h"

namespace stoker::cache_server {

SharedContent content_of(std::string bytes);

// The most recently read blobs, in memory. What a slow client is still being sent counts against
// the capacity, even once it has left the cache. Thread-safe, and must outlive what it returns.
class HotCache {
 public:
  explicit HotCache(uint64_t capacity) : capacity_(capacity) {}

  // For a caller that has just seen this version in the index.
  SharedContent find(const std::string& name, const std::string& version);
  // For one that cannot ask the index: only a copy that was confirmed in the last few seconds.
  SharedContent find_recent(const std::string& name);

  // Returns a copy of `source` in memory, or `source` itself if there is no room for it. Null if
  // the copy fails a given check.
  using Check = std::function<bool(std::string_view)>;
  SharedContent add(const std::string& name, const std::string& version, SharedContent source,
                    const Check& is_sound);
  void forget(const std::string& name);

  uint64_t bytes() const { return bytes_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct Slot {
    std::string name;
    std::string version;
    SharedContent content;
    Clock::time_point confirmed;
  };

  Slot* use(const std::string& name);
  bool reserve(uint64_t bytes);

  const uint64_t capacity_;
  std::atomic<uint64_t> bytes_ = 0;
  std::mutex mutex_;
  std::list<Slot> slots_;  // The most recently used is first.
  std::unordered_map<std::string_view, std::list<Slot>::iterator> by_name_;
};

}  // namespace stoker::cache_server
