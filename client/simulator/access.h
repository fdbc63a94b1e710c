#pragma once

#include <cstdint>
#include <string_view>

namespace stoker::client::simulator {

// The ways to touch memory, as bits of an `AccessSet`.
enum Access : uint8_t { kRead = 1, kWrite = 2, kAtomic = 4 };
using AccessSet = unsigned;

// Those of `earlier` that must be ordered with `later`: only reads commute with reads, and only
// atomics with atomics.
constexpr AccessSet conflicts(AccessSet earlier, AccessSet later) {
  if (later == 0) return 0;
  return later == kRead || later == kAtomic ? earlier & ~later : earlier;
}

// Names the strongest of the set.
constexpr std::string_view noun(AccessSet accesses) {
  if ((accesses & kWrite) != 0) return "write";
  return (accesses & kAtomic) != 0 ? "atomic update" : "read";
}

}  // namespace stoker::client::simulator
