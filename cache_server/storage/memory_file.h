#pragma once

#include <memory>

#include "cache_server/content.h"

namespace stoker::cache_server {

// A copy that has a `memory_file()`. Null if the system has no room for one.
std::unique_ptr<Content> copy_to_memory_file(const Content& source);

}  // namespace stoker::cache_server
