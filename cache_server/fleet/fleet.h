#pragma once

#include <map>
#include <string>

#include "cache_server/auth/tokens.h"
#include "cache_server/fleet/orders.h"
#include "cache_server/fleet/roster.h"
#include "cache_server/fleet/waiting_room.h"

namespace stoker::cache_server::fleet {

// A server's side of prewarming: what nodes should hold, and what they say that they do.
// Thread-safe. Its own methods block, and throw as `Index` does.
class Fleet {
 public:
  Fleet(Storage& storage, const FleetOptions& options, Log& log, Metrics& metrics)
      : options_(options),
        metrics_(metrics),
        orders_(storage, options),
        roster_(storage.index(), options),
        room_(orders_, roster_, options, log, metrics) {}

  Orders& orders() { return orders_; }
  Roster& roster() { return roster_; }
  WaitingRoom& room() { return room_; }

  artifact::fleet::Status status(const std::string& space, const Labels& selector);
  // Of each namespace that `grant` may read, and that has a node or an order.
  std::map<std::string, artifact::fleet::Status> statuses(const Grant& grant);
  // Forgets the nodes that have expired, and counts the others for the metrics.
  void survey();

 private:
  FleetOptions options_;
  Metrics& metrics_;
  Orders orders_;
  Roster roster_;
  WaitingRoom room_;
};

}  // namespace stoker::cache_server::fleet
