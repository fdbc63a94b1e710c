#pragma once

#include <chrono>
#include <cstdint>
#include <stop_token>

#include "cache_server/storage/pins.h"
#include "cache_server/storage/storage.h"

// What keeps storage within its limit. Any number of servers may do this at once.
namespace stoker::cache_server {

// From the last write to an upload's file or object until the index names it.
inline constexpr std::chrono::hours kLongestUpload{1};

struct Freed {
  uint64_t items = 0;
  uint64_t bytes = 0;
};

uint64_t used_bytes(const Counters& counters);

// Removes the least recently used items that no pin keeps, until the rest fit in `max_bytes`.
Freed evict(Storage& storage, uint64_t max_bytes, const std::stop_token& stop = {});

// Removes the objects and staged files that a crash, or an index that lost writes, left behind.
// An upload in progress has such objects too, and so they must be `older_than` any upload.
Freed sweep(Storage& storage, std::chrono::seconds older_than = kLongestUpload,
            const std::stop_token& stop = {});

}  // namespace stoker::cache_server
