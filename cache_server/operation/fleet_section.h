#pragma once

#include "artifact/fleet/messages.h"
#include "cache_server/operation/html.h"

namespace stoker::cache_server {

// The status page's part for one namespace's orders and nodes.
Html fleet_section(const artifact::fleet::Status& status);

}  // namespace stoker::cache_server
