#pragma once

#include <chrono>
#include <stop_token>
#include <string>
#include <vector>

#include "artifact/fleet/labels.h"
#include "client/agent/worklist.h"
#include "client/cache/open_cache.h"

namespace stoker::client {

struct AgentSettings {
  std::string name;
  artifact::fleet::Labels labels;
  CacheSettings cache;
  // See `Worklist` for these two.
  std::vector<std::string> job_command;
  std::chrono::milliseconds stall_time;
};

// Keeps this node's store as the server orders, and reports on it, until `stop`. It outlasts any
// failure of the server or of a prewarm. Throws `Error` only for settings that cannot work.
void run_agent(const AgentSettings& settings, const Say& say, const std::stop_token& stop);

}  // namespace stoker::client
