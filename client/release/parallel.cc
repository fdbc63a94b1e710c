#include "client/release/parallel.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <future>
#include <mutex>
#include <vector>

#include "client/release/failure.h"

namespace stoker::client {

void in_parallel(size_t count, const std::function<void(size_t, size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  const auto work = [&](size_t worker) {
    try {
      for (size_t i = next++; i < count && !has_failed.test(); i = next++) task(i, worker);
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(count, kWorkers); ++i) helpers.push_back(std::async(work, i));
  work(0);
  for (std::future<void>& helper : helpers) helper.get();
  if (failure) std::rethrow_exception(failure);
}

void require_running(const std::stop_token& stop) {
  if (stop.stop_requested()) throw ReleaseError(Failure::kCancelled, "cancelled");
}

void pause_for(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  require_running(stop);
}

}  // namespace stoker::client
