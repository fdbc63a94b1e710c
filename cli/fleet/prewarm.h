#pragma once

#include "cli/command.h"

namespace stoker::cli {

void add_fleet_prewarm_command(const Command& fleet);

}  // namespace stoker::cli
