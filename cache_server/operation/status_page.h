#pragma once

#include <string>

#include "cache_server/operation/statistics.h"

namespace stoker::cache_server {

// HTML with no script, in which whatever a user chose is text.
std::string render_status_page(const Statistics& statistics, bool is_ready);

}  // namespace stoker::cache_server
