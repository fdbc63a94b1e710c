#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "client/runtime/arena.h"
#include "client/runtime/sizes.h"

namespace stoker::client {

// All that follows from the types and sizes of a call's inputs, once the guards have admitted them.
struct ShapePlan {
  Sizes sizes;
  ArenaLayout arena;
  bool can_be_captured = false;  // into a CUDA graph
};

// Spares a call its guards and its planning if an equal one came before. Thread-safe.
class ShapeCache {
 public:
  // Null if there is none.
  std::shared_ptr<const ShapePlan> find(std::string_view key) const {
    const std::shared_lock lock(mutex_);
    const auto entry = plans_.find(key);
    return entry == plans_.end() ? nullptr : entry->second;
  }

  // A full cache starts afresh. Plans are cheap to make, and so a hit need not record its use.
  void add(std::string_view key, std::shared_ptr<const ShapePlan> plan) {
    const std::unique_lock lock(mutex_);
    if (plans_.size() == kCapacity) plans_.clear();
    plans_.emplace(key, std::move(plan));
  }

 private:
  static constexpr size_t kCapacity = 1024;

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  mutable std::shared_mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const ShapePlan>, Hash, std::equal_to<>> plans_;
};

}  // namespace stoker::client
