#pragma once

#include <chrono>
#include <cstddef>

namespace stoker::cache_server::fleet {

struct FleetOptions {
  // A node that is silent for this long is lost. Agents report three times as often.
  std::chrono::milliseconds node_timeout = std::chrono::minutes(1);
  // A lost node holds up the gate until it has been silent for this long.
  std::chrono::milliseconds node_expiry = std::chrono::hours(1);

  // In each namespace.
  size_t max_nodes = 50'000;
  size_t max_orders = 256;
};

}  // namespace stoker::cache_server::fleet
