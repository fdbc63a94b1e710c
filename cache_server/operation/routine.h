#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include "cache_server/operation/log.h"

namespace stoker::cache_server {

// Runs a task now, and again after each pause, on a thread of its own. A failure is logged when it
// starts and when it ends, and not each time.
class Routine {
 public:
  using Task = std::function<void(const std::stop_token&)>;

  Routine(Log& log, const char* name, std::chrono::milliseconds pause, Task task)
      : thread_([&log, name, pause, task = std::move(task)](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any sleeper;
          for (std::string last; !stop.stop_requested();) {
            const std::string problem = attempt(task, stop);
            if (problem != last && problem.empty())
              log.write(Level::kInfo, "recovered", {{"task", name}});
            if (problem != last && !problem.empty()) {
              log.write(Level::kError, "failing", {{"task", name}, {"cause", problem}});
            }
            last = problem;
            sleeper.wait_for(lock, stop, pause, [] { return false; });
          }
        }) {}

 private:
  static std::string attempt(const Task& task, const std::stop_token& stop) {
    try {
      task(stop);
      return "";
    } catch (const std::exception& error) {
      return error.what();
    }
  }

  std::jthread thread_;
};

}  // namespace stoker::cache_server
