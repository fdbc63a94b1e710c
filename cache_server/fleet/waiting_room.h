#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "cache_server/fleet/orders.h"
#include "cache_server/fleet/roster.h"
#include "cache_server/http/message.h"
#include "cache_server/operation/log.h"
#include "cache_server/operation/metrics.h"

namespace stoker::cache_server::fleet {

// Where agents' polls wait until there is something new for them, or a heartbeat is due.
//
// One thread serves them all. It stores the reports that have arrived in one write, and while any
// poll waits, it reads the orders a few times a second. That is how it learns of the orders placed
// through other servers, and unlike a subscription it cannot miss one in a failover.
class WaitingRoom {
 public:
  WaitingRoom(Orders& orders, Roster& roster, const FleetOptions& options, Log& log,
              Metrics& metrics);
  ~WaitingRoom() { close(); }

  // These never block, and any thread may call them.
  void enter(std::string space, artifact::fleet::Poll poll, http::Deferral::Answer answer);
  void notify_of_change();

  // Refuses the polls that wait, and any that come.
  void close();

 private:
  using Clock = std::chrono::steady_clock;

  struct Arrival {
    std::string space;
    artifact::fleet::Poll poll;
    http::Deferral::Answer answer;
  };

  struct Waiter {
    std::string space;
    Labels labels;
    artifact::Digest seen;
    http::Deferral::Answer answer;
  };

  void run(const std::stop_token& stop);
  void serve(std::vector<Arrival> arrivals);
  void adopt(Plans plans);
  void seat(Arrival arrival);
  bool answer_if_changed(const Waiter& waiter);
  Assignment assignment_for(const Waiter& waiter);

  Orders& orders_;
  Roster& roster_;
  Log& log_;
  Metrics& metrics_;
  const std::chrono::milliseconds heartbeat_;

  std::mutex mutex_;
  std::condition_variable_any bell_;
  std::vector<Arrival> arrivals_;
  bool has_change_ = false;
  bool is_closed_ = false;

  // The thread's own.
  Plans plans_;
  std::multimap<Clock::time_point, Waiter> waiters_;  // By when they must be answered.
  std::minstd_rand random_{std::random_device()()};

  std::jthread thread_;
};

}  // namespace stoker::cache_server::fleet
