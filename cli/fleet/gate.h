#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "cli/fleet/tally.h"
#include "client/agent/fleet_client.h"

namespace stoker::cli {

struct Verdict {
  Tally tally;
  std::string failure;  // Empty if the fleet is ready.
};

struct GateWatcher {
  std::function<void(const Tally&)> on_tally;
  std::function<void(const std::string&)> on_trouble;  // With the server. The wait goes on.
};

// Waits until enough nodes are ready, or cannot be, or the time is up.
//
// A report may be a heartbeat old, and the node may have died or lost its store since. So once
// enough seem ready, it calls the roll, and counts only those that check their store and answer.
Verdict wait_for_fleet(client::FleetClient& server, const Goal& goal,
                       std::chrono::milliseconds timeout, const GateWatcher& watcher);

// Why it could not pass even with time, if so.
std::string why_hopeless(const Tally& tally, const Goal& goal);

}  // namespace stoker::cli
