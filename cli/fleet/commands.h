#pragma once

#include "cli/command.h"

namespace stoker::cli {

void add_agent_command(const Command& root);
void add_fleet_commands(const Command& root);

}  // namespace stoker::cli
