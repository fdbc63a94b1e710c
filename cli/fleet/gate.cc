#include "cli/fleet/gate.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "artifact/store/settings_text.h"

namespace stoker::cli {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr milliseconds kShortestPause{50};
constexpr milliseconds kLongestPause = seconds(1);
// For agents that were started together with the gate. A mistyped selector should not cost more.
constexpr milliseconds kWaitForFirstNode = seconds(5);
// Answers grow old, so a roll call that has gone this long without a new one starts again.
constexpr milliseconds kLongestLull = seconds(10);

class RollCall {
 public:
  explicit RollCall(client::FleetClient& server) : server_(server) {}

  // Calls the roll whenever that is due. Returns whether enough nodes have answered.
  bool confirms(const Tally& tally) {
    if (!tally.is_enough()) {
      number_ = kNone;
      return false;
    }
    if (number_ == kNone || Clock::now() > last_answer_ + kLongestLull) {
      const uint64_t next = server_.call_roll();
      previous_ = number_ == kNone ? next : number_;
      number_ = next;
      answers_ = 0;
      called_ = last_answer_ = Clock::now();
      return false;
    }
    const size_t answers = tally.confirmed(number_);
    if (answers > std::exchange(answers_, answers)) last_answer_ = Clock::now();
    return answers >= tally.needed;
  }

  Clock::time_point start_or(Clock::time_point otherwise) const {
    return number_ == kNone ? otherwise : called_;
  }

  // Takes back the readiness of those that have not answered.
  void discount_absent(Tally& tally, bool has_passed) const {
    if (number_ == kNone) return;
    // A call that the timeout cut short would put the blame on the wrong nodes.
    const uint64_t number = has_passed ? number_ : previous_;
    for (Tally::Node& node : tally.nodes) {
      if (!node.is_ready || node.roll_call >= number) continue;
      node.is_ready = false;
      node.holding = {.reason = "it had the release, but has not answered the roll call"};
      --tally.ready;
    }
  }

 private:
  static constexpr uint64_t kNone = 0;

  client::FleetClient& server_;
  uint64_t number_ = kNone;
  uint64_t previous_ = 0;
  size_t answers_ = 0;
  Clock::time_point called_;
  Clock::time_point last_answer_;
};

}  // namespace

std::string why_hopeless(const Tally& tally, const Goal& goal) {
  if (!tally.dead_end.empty() || !tally.nodes.empty()) return tally.dead_end;
  return goal.order.selector.empty()
             ? "no node has reported in this namespace. Run `stoker agent` on each"
             : "no node matches " + artifact::fleet::to_string(goal.order.selector) +
                   ". `stoker fleet status` lists their labels";
}

Verdict wait_for_fleet(client::FleetClient& server, const Goal& goal, milliseconds timeout,
                       const GateWatcher& watcher) {
  const Clock::time_point start = Clock::now();
  RollCall roll_call(server);
  Verdict verdict;
  Tally& tally = verdict.tally;
  while (true) {
    const Clock::time_point asked = Clock::now();
    const bool is_late = asked >= start + timeout;
    std::string trouble;
    try {
      tally = tally_up(server.status(goal.order.selector), goal);
      watcher.on_tally(tally);
      if (roll_call.confirms(tally)) break;
      const bool may_yet_join = tally.dead_end.empty() && asked < start + kWaitForFirstNode;
      if (is_late || !may_yet_join) verdict.failure = why_hopeless(tally, goal);
      if (!tally.gap.empty()) trouble = "nodes may be missing, as " + tally.gap;
    } catch (const Error& error) {
      watcher.on_trouble(trouble = error.what());
    }
    if (is_late && verdict.failure.empty()) {
      verdict.failure = "timed out after " + artifact::format_duration(timeout) +
                        (trouble.empty() ? "" : "; " + trouble);
    }
    if (!verdict.failure.empty()) break;
    // Often while the end may be near, and never so as to keep a server busy with a large fleet.
    const Clock::time_point now = Clock::now();
    const auto pause = std::clamp<Clock::duration>((now - roll_call.start_or(start)) / 20,
                                                   kShortestPause, kLongestPause);
    std::this_thread::sleep_until(std::min(now + std::max(pause, now - asked), start + timeout));
  }
  roll_call.discount_absent(tally, verdict.failure.empty());
  return verdict;
}

}  // namespace stoker::cli
