#pragma once

#include "cli/command.h"

namespace stoker::cli {

// Those that look after a local store or a server: stats, gc, pin, purge and token.
void add_cache_commands(const Command& root);

}  // namespace stoker::cli
