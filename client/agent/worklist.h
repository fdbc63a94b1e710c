#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "artifact/fleet/messages.h"
#include "client/agent/backoff.h"
#include "client/agent/child.h"
#include "client/agent/shelf.h"

namespace stoker::client {

using Say = std::function<void(const std::string&)>;

// A node's orders, and the job that works on one of them at a time.
class Worklist {
 public:
  using Clock = std::chrono::steady_clock;

  // With `job_command`, this program runs a `Job` and prints what that tells, a line each. The
  // release follows as one more argument. A job that tells nothing for `stall_time` is killed.
  Worklist(std::vector<std::string> job_command, std::chrono::milliseconds stall_time, Shelf shelf,
           Say say);

  // Drops the orders that are not among these, even one in progress.
  void follow(const std::vector<artifact::fleet::Order>& orders);

  // Returns at the deadline, when a job has ended, or at once if there is nothing to do.
  void work_until(Clock::time_point deadline, const std::stop_token& stop);
  // When there will next be something to do. It may be in the past.
  Clock::time_point next_work() const;

  // Checks first that the store still holds what was fetched.
  artifact::fleet::Inventory inventory();

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  struct Task {
    artifact::fleet::Holding holding;
    Clock::time_point due;
    Backoff retries{std::chrono::seconds(2), std::chrono::minutes(5)};
  };

  void start_due_job();
  void hear(const std::string& line);
  void finish(const std::string& trouble, const char* failure = "crashed");
  void take_gpus(const std::vector<artifact::fleet::Gpus>& gpus);
  void start_over(Task& task, const std::string& why);

  std::vector<std::string> job_command_;
  std::chrono::milliseconds stall_time_;
  Shelf shelf_;
  Say say_;

  std::optional<std::vector<artifact::fleet::Gpus>> gpus_;
  // On a new node, the driver may be installed after the agent.
  Clock::time_point gpu_search_due_;
  Backoff gpu_searches_{std::chrono::seconds(5), std::chrono::minutes(1)};

  std::list<Task> tasks_;
  std::optional<Child> job_;
  Task* task_in_hand_ = nullptr;  // Null if the job only looks for GPUs.
  std::optional<artifact::fleet::Inventory> last_word_;
  Clock::time_point last_heard_;
  int stalls_ = 0;  // In a row.
};

}  // namespace stoker::client
