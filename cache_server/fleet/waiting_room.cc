#include "cache_server/fleet/waiting_room.h"

#include <algorithm>
#include <utility>

namespace stoker::cache_server::fleet {
namespace {

using http::Response;
using std::chrono::milliseconds;

// How late an order from another server may be seen.
constexpr milliseconds kLookInterval{100};
// Between two rounds, so that reports gather and share a sync or a round trip.
constexpr milliseconds kGatherTime{25};

Response response_with(const Assignment& assignment) {
  return {.content_type = "application/json", .body = encode(assignment)};
}

Response closed() { return Response::text(503, "the server is stopping"); }

}  // namespace

WaitingRoom::WaitingRoom(Orders& orders, Roster& roster, const FleetOptions& options, Log& log,
                         Metrics& metrics)
    : orders_(orders),
      roster_(roster),
      log_(log),
      metrics_(metrics),
      heartbeat_(std::min<milliseconds>(options.node_timeout / 3, artifact::fleet::kLongestPoll)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void WaitingRoom::enter(std::string space, artifact::fleet::Poll poll,
                        http::Deferral::Answer answer) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) return answer(closed());
  arrivals_.push_back({std::move(space), std::move(poll), std::move(answer)});
  bell_.notify_one();
}

void WaitingRoom::notify_of_change() {
  const std::scoped_lock lock(mutex_);
  has_change_ = true;
  bell_.notify_one();
}

void WaitingRoom::close() {
  thread_ = {};
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  for (const Arrival& arrival : std::exchange(arrivals_, {})) arrival.answer(closed());
  for (const auto& [deadline, waiter] : std::exchange(waiters_, {})) waiter.answer(closed());
}

void WaitingRoom::run(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return has_change_ || !arrivals_.empty(); };
    if (waiters_.empty()) {
      bell_.wait(lock, stop, has_news);
    } else {
      bell_.wait_for(lock, stop, kLookInterval - kGatherTime, has_news);
    }
    if (stop.stop_requested()) return;
    has_change_ = false;
    std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
    lock.unlock();

    serve(std::move(arrivals));
    while (!waiters_.empty() && waiters_.begin()->first <= Clock::now()) {
      const auto due = waiters_.extract(waiters_.begin());
      due.mapped().answer(response_with(assignment_for(due.mapped())));
    }
    metrics_.waiting_agents.Set(static_cast<double>(waiters_.size()));
    std::this_thread::sleep_for(kGatherTime);
  }
}

void WaitingRoom::serve(std::vector<Arrival> arrivals) {
  std::vector<Roster::Arrival> reports;
  reports.reserve(arrivals.size());
  for (const Arrival& arrival : arrivals) reports.push_back({&arrival.space, &arrival.poll.report});
  std::set<const Report*> refused;
  try {
    refused = roster_.record(std::move(reports));
    // Always afresh: an agent may come from a server that has told it of a newer order.
    adopt(orders_.plans());
  } catch (const std::exception& error) {
    if (arrivals.empty()) return;
    metrics_.storage_errors.Increment(static_cast<double>(arrivals.size()));
    log_.write(Level::kError, "storage failed", {{"cause", error.what()}});
    for (const Arrival& arrival : arrivals) {
      arrival.answer(Response::text(503, "storage failed; see the server's log"));
    }
    return;
  }
  metrics_.node_reports.Increment(static_cast<double>(arrivals.size() - refused.size()));
  for (Arrival& arrival : arrivals) {
    if (refused.contains(&arrival.poll.report)) {
      arrival.answer(Response::text(507, "the namespace is at its limit of nodes"));
    } else {
      seat(std::move(arrival));
    }
  }
}

void WaitingRoom::adopt(Plans plans) {
  if (plans == plans_) return;
  plans_ = std::move(plans);
  std::erase_if(waiters_, [&](const auto& seated) { return answer_if_changed(seated.second); });
}

void WaitingRoom::seat(Arrival arrival) {
  Waiter waiter{std::move(arrival.space), std::move(arrival.poll.report.node.labels),
                arrival.poll.seen, std::move(arrival.answer)};
  if (answer_if_changed(waiter)) return;
  // An order wakes every agent at once. This spreads their heartbeats out again.
  std::uniform_int_distribution<milliseconds::rep> jitter(0, heartbeat_.count() / 4);
  const milliseconds wait =
      std::min(arrival.poll.longest_wait, heartbeat_ - milliseconds(jitter(random_)));
  waiters_.emplace(Clock::now() + wait, std::move(waiter));
}

bool WaitingRoom::answer_if_changed(const Waiter& waiter) {
  const Assignment assignment = assignment_for(waiter);
  if (assignment.version() == waiter.seen) return false;
  waiter.answer(response_with(assignment));
  return true;
}

Assignment WaitingRoom::assignment_for(const Waiter& waiter) {
  const auto plan = plans_.find(waiter.space);
  Assignment assignment =
      plan == plans_.end() ? Assignment() : plan->second.assignment_for(waiter.labels);
  assignment.heartbeat = heartbeat_;
  return assignment;
}

}  // namespace stoker::cache_server::fleet
