#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <stop_token>

namespace stoker::client {

// Each has a connection of its own, and up to three copies of a piece in memory.
inline constexpr size_t kWorkers = 6;

// Calls `task` for each index below `count`, in order, from up to `kWorkers` threads. After a throw
// no further task starts, and the first exception is passed on.
void in_parallel(size_t count, const std::function<void(size_t index, size_t worker)>& task);

// Both throw `ReleaseError` once a stop is requested.
void require_running(const std::stop_token& stop);
void pause_for(std::chrono::milliseconds duration, const std::stop_token& stop);

}  // namespace stoker::client
