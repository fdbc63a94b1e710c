#pragma once

#include <cstddef>
#include <functional>

namespace stoker::client {

// Each has a connection of its own, and a piece in memory: up to three copies of it in a push.
inline constexpr size_t kWorkers = 6;

// Calls `task` for each index below `count`, in order, from up to `kWorkers` threads. After a throw
// no further task starts, and the first exception is passed on.
void in_parallel(size_t count, const std::function<void(size_t index, size_t worker)>& task);

}  // namespace stoker::client
