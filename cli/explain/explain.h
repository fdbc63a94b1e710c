#pragma once

#include "cli/command.h"

namespace stoker::cli {

void add_explain_command(const Command& root);

}  // namespace stoker::cli
