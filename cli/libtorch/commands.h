#pragma once

#include "cli/command.h"

namespace stoker::cli {

void add_build_runtime_command(const Command& root);

// Replaces this process with the program that links LibTorch. Throws `Error` if it cannot.
[[noreturn]] void hand_over_to_runner(char** argv);

}  // namespace stoker::cli
