#include "client/release/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <future>
#include <vector>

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

}  // namespace stoker::client
