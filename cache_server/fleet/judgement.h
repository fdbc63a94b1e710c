#pragma once

#include "artifact/fleet/messages.h"
#include "cache_server/fleet/options.h"
#include "cache_server/fleet/orders.h"

// What a node's reports amount to at a given moment. Nothing here touches storage.
namespace stoker::cache_server::fleet {

using artifact::fleet::NodeRecord;
using artifact::fleet::Report;

// The record after `report`, or nothing if the report has been overtaken.
std::optional<NodeRecord> updated(const std::optional<NodeRecord>& record, const Report& report,
                                  const FleetOptions& options, Moment moment);

// The node no longer belongs to the fleet.
bool is_expired(const NodeRecord& record, const FleetOptions& options, Moment moment);

// Of the nodes that match `selector`. `records` has all of the namespace's, by name.
artifact::fleet::Status judge(std::span<const NodeRecord> records, const Plan& plan,
                              const Labels& selector, const FleetOptions& options, Moment moment);

}  // namespace stoker::cache_server::fleet
