#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "artifact/store/store_directory.h"

// Keeps a local store within its limit. An entry's or a release's file has the time of its last
// use. Pinned releases are outside the limit, or one with large weights would leave no room for a
// cache.
namespace stoker::artifact {

inline constexpr std::string_view kEntriesFolder = "entries";
// A live writer takes milliseconds from staging a blob to publishing the entry that lists it.
inline constexpr std::chrono::minutes kLeftoverAge{10};

struct LocalUsage {
  uint64_t entries = 0;
  uint64_t blobs = 0;
  uint64_t bytes = 0;
  uint64_t pinned_bytes = 0;  // Of `bytes`: releases that are pinned, or in use right now.
};

LocalUsage measure(const StoreDirectory& directory);

// Returns what is left. A writer at the same time may lose an entry, which is only a miss.
LocalUsage evict(const StoreDirectory& directory, uint64_t max_bytes);

// Adds to a running estimate of the store's size, and returns it. `evict` makes it exact again.
uint64_t add_to_tally(const StoreDirectory& directory, uint64_t bytes);

}  // namespace stoker::artifact
