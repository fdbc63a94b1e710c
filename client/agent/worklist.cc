#include "client/agent/worklist.h"

#include <algorithm>
#include <utility>

#include "artifact/error.h"
#include "artifact/fleet/summary.h"
#include "artifact/store/settings_text.h"

namespace stoker::client {
namespace {

using artifact::fleet::Gpus;
using artifact::fleet::Holding;
using artifact::fleet::Inventory;
using artifact::fleet::Order;
using artifact::fleet::short_name;
using artifact::fleet::State;

bool is_done(const Holding& holding) {
  return holding.state == State::kVerified || holding.state == State::kFetched;
}

}  // namespace

Worklist::Worklist(std::vector<std::string> job_command, std::chrono::milliseconds stall_time,
                   Shelf shelf, Say say)
    : job_command_(std::move(job_command)),
      stall_time_(stall_time),
      shelf_(std::move(shelf)),
      say_(std::move(say)) {}

void Worklist::follow(const std::vector<Order>& orders) {
  const auto is_dropped = [&](const Task& task) {
    return std::ranges::find(orders, task.holding.order, &Order::id) == orders.end();
  };
  if (task_in_hand_ != nullptr && is_dropped(*task_in_hand_)) {
    job_.reset();
    task_in_hand_ = nullptr;
  }
  tasks_.remove_if(is_dropped);
  for (const Order& order : orders) {
    const auto is_its = [&](const Task& task) { return task.holding.order == order.id; };
    if (std::ranges::any_of(tasks_, is_its)) continue;
    if (task_in_hand_ == nullptr) job_.reset();  // A prewarm looks for the GPUs too.
    tasks_.push_back({.holding = {.order = order.id, .release = order.release}});
    say_(short_name(order.release) + ": ordered, as " + order.release.without_tag().text());
  }
}

void Worklist::work_until(Clock::time_point deadline, const std::stop_token& stop) {
  try {
    if (!job_) start_due_job();
    if (!job_) return;
    const std::string line = job_->follow(deadline, stop);
    if (stop.stop_requested()) return;
    if (!line.empty()) hear(line);
    // The limit grows, so that a job which is only slow, as over a huge checkpoint, gets through.
    const std::chrono::milliseconds limit = stall_time_ * (int64_t{1} << stalls_);
    if (job_->has_ended()) {
      stalls_ = 0;
      finish(job_->trouble());
    } else if (Clock::now() > last_heard_ + limit) {
      ++stalls_;
      finish("made no progress for " + artifact::format_duration(limit) + ", and was killed",
             "stalled");
    }
  } catch (const Error& error) {
    finish(std::string("failed: ") + error.what());
  }
}

Worklist::Clock::time_point Worklist::next_work() const {
  Clock::time_point next = job_ ? Clock::time_point() : gpu_search_due_;
  for (const Task& task : tasks_) next = std::min(next, task.due);
  return next;
}

Inventory Worklist::inventory() {
  Inventory inventory{.gpus = gpus_.value_or(std::vector<Gpus>())};
  for (Task& task : tasks_) {
    if (is_done(task.holding) && !shelf_.holds(task.holding.release, inventory.gpus)) {
      start_over(task, "the local store has lost a part of it");
    }
    inventory.holdings.push_back(task.holding);
  }
  return inventory;
}

void Worklist::start_due_job() {
  const Clock::time_point now = Clock::now();
  const auto task = std::ranges::min_element(tasks_, {}, &Task::due);
  std::vector<std::string> command = job_command_;
  if (task != tasks_.end() && task->due <= now) {
    task_in_hand_ = &*task;
    command.push_back(task->holding.release.text());
    // A failure stays in view until another try gets somewhere.
    if (task->holding.state != State::kFailed) task->holding.state = State::kFetching;
  } else if (gpu_search_due_ > now) {
    return;
  }
  last_word_.reset();
  last_heard_ = Clock::now();
  job_.emplace(std::move(command));
}

void Worklist::hear(const std::string& line) {
  last_heard_ = Clock::now();
  last_word_ = artifact::fleet::decode<Inventory>(line);
  take_gpus(last_word_->gpus);
  if (task_in_hand_ == nullptr) return;
  const Holding& told = last_word_->holdings.at(0);
  if (told.state != State::kFetching || told.fetched_bytes == 0) return;
  task_in_hand_->holding = {.order = task_in_hand_->holding.order,
                            .release = told.release,
                            .state = State::kFetching,
                            .fetched_bytes = told.fetched_bytes,
                            .needed_bytes = told.needed_bytes};
}

void Worklist::finish(const std::string& trouble, const char* failure) {
  job_.reset();
  gpu_search_due_ = gpus_ && can_verify(*gpus_) ? kNever : Clock::now() + gpu_searches_.next();
  Task* const task = std::exchange(task_in_hand_, nullptr);
  if (task == nullptr) {
    if (!trouble.empty()) say_("the search for GPUs " + trouble);
    return;
  }
  Holding outcome{.release = task->holding.release,
                  .state = State::kFailed,
                  .failure = failure,
                  .reason = "the prewarming process " + trouble};
  if (trouble.empty()) outcome = last_word_.value().holdings.at(0);
  outcome.order = task->holding.order;
  task->holding = outcome;
  if (is_done(outcome)) task->retries = Task().retries;
  task->due = is_done(outcome) ? kNever : Clock::now() + task->retries.next();
  say_(short_name(outcome.release) + ": " + std::string(name_of(outcome.state)) +
       (is_done(outcome) ? ", with " + artifact::format_size(outcome.fetched_bytes) + " new" : "") +
       (outcome.reason.empty() ? "" : ": " + outcome.reason));
}

void Worklist::take_gpus(const std::vector<Gpus>& gpus) {
  if (gpus_ == gpus) return;
  gpus_ = gpus;
  for (const Gpus& kind : gpus) say_("found " + kind.to_string());
  if (gpus.empty()) say_("found no GPU, so every architecture will be fetched");
  for (Task& task : tasks_) {
    if (&task != task_in_hand_ && task.holding.state != State::kWaiting) {
      start_over(task, "the GPUs have changed");
    }
  }
}

void Worklist::start_over(Task& task, const std::string& why) {
  say_(short_name(task.holding.release) + ": starting over, as " + why);
  task.holding = {.order = task.holding.order, .release = task.holding.release, .reason = why};
  // Not at once, in case something else is undoing the work each time.
  task.due = Clock::now() + task.retries.next();
}

}  // namespace stoker::client
