#include "client/agent/agent.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "artifact/store/store_file.h"
#include "client/agent/fleet_client.h"

namespace stoker::client {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

// Between reports while a job runs. A new order waits for no longer.
constexpr milliseconds kProgressInterval = seconds(3);
constexpr milliseconds kPollTimeout = fleet::kLongestPoll + seconds(10);
constexpr milliseconds kGoodbyeTimeout = seconds(2);
constexpr milliseconds kFirstPause{500};

void sleep_until(Clock::time_point moment, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, moment, [] { return false; });
}

// One connection does for everything. With nothing to do, the agent's report waits on the server
// for news. With a job in hand, it is answered at once.
class Agent {
 public:
  Agent(const AgentSettings& settings, const Say& say)
      : settings_(settings),
        say_(say),
        server_(settings.cache, "", kPollTimeout),
        shelf_(settings.cache),
        worklist_(settings.job_command, settings.stall_time, shelf_, say) {
    report_.node.name = settings.name;
    report_.node.labels = settings.labels;
    report_.run = artifact::random_name();
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const Clock::time_point progress_due =
          Clock::now() + std::min(kProgressInterval, assignment_.heartbeat);
      worklist_.work_until(std::max(progress_due, next_try_), stop);
      if (Clock::now() < next_try_) {
        sleep_until(std::min(next_try_, worklist_.next_work()), stop);
      } else {
        report(stop);
      }
    }
    say_goodbye();
  }

 private:
  fleet::Poll next_poll() {
    static_cast<fleet::Inventory&>(report_.node) = worklist_.inventory();
    report_.node.roll_call = assignment_.roll_call;
    ++report_.sequence;
    const Clock::time_point now = Clock::now();
    const Clock::time_point until =
        std::clamp(worklist_.next_work(), now, now + fleet::kLongestPoll);
    // After trouble it asks for no wait, to learn at once that the server is back.
    return {report_, assignment_.version(),
            is_connected_ ? std::chrono::ceil<milliseconds>(until - now) : milliseconds(0)};
  }

  void report(const std::stop_token& stop) {
    try {
      follow(server_.poll(next_poll(), stop));
      if (!std::exchange(is_connected_, true)) say_("reporting as " + settings_.name);
      trouble_.clear();
      // A node must be back before it would be lost, or before a server takes its list for whole.
      pauses_ = Backoff(kFirstPause, assignment_.heartbeat);
    } catch (const std::runtime_error& error) {  // Of the server, or of the store's files.
      if (stop.stop_requested()) return;
      is_connected_ = false;
      if (std::exchange(trouble_, error.what()) != error.what()) say_(trouble_ + "; trying again");
      next_try_ = Clock::now() + pauses_.next();
    }
  }

  void follow(fleet::Assignment assignment) {
    report_.is_known = true;
    worklist_.follow(assignment.orders);
    for (const std::string& name : assignment.unwanted) {
      if (std::ranges::count(assignment_.unwanted, name) == 0) shelf_.let_go(server_.space(), name);
    }
    assignment_ = std::move(assignment);
  }

  void say_goodbye() {
    if (!report_.is_known) return;
    report_.is_stopping = true;
    ++report_.sequence;
    try {
      FleetClient(settings_.cache, "", kGoodbyeTimeout).poll({report_});
    } catch (const Error& error) {
      say_(error.what() + std::string("; it will take this node for lost"));
    }
  }

  const AgentSettings& settings_;
  Say say_;
  FleetClient server_;
  Shelf shelf_;
  Worklist worklist_;
  fleet::Report report_;
  fleet::Assignment assignment_;

  bool is_connected_ = false;
  std::string trouble_;
  Backoff pauses_{kFirstPause, fleet::kLongestPoll};
  Clock::time_point next_try_;
};

}  // namespace

void run_agent(const AgentSettings& settings, const Say& say, const std::stop_token& stop) {
  Agent(settings, say).run(stop);
}

}  // namespace stoker::client
