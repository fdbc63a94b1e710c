#pragma once

#include <string>

#include "client/cache/open_cache.h"

namespace stoker::cli {

// `filter` is empty, NAME, NAMESPACE/ or NAMESPACE/NAME.
void list_on_server(const std::string& filter, const client::CacheSettings& settings, bool as_json);
void list_local(const std::string& filter, const client::CacheSettings& settings, bool as_json);

}  // namespace stoker::cli
