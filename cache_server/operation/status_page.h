#pragma once

#include <map>
#include <string>

#include "artifact/fleet/messages.h"
#include "cache_server/operation/statistics.h"

namespace stoker::cache_server {

using FleetStatuses = std::map<std::string, artifact::fleet::Status>;  // By namespace.

// HTML with no script, in which whatever a user chose is text.
std::string render_status_page(Statistics statistics, const FleetStatuses& fleets, bool is_ready);

}  // namespace stoker::cache_server
