#pragma once

namespace stoker::cli {

// Replaces this process with stoker-runner, which has the commands that need LibTorch.
[[noreturn]] void hand_over_to_runner(char** argv);

}  // namespace stoker::cli
