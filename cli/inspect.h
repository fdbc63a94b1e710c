#pragma once

#include "cli/command.h"

namespace stoker::cli {

void add_inspect_command(const Command& root);

}  // namespace stoker::cli
