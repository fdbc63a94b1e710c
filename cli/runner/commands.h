#pragma once

#include "cli/runner/arguments.h"

namespace stoker::cli {

void run(const RunArguments& arguments);

// Prints the errors. If the model does not match eager, it names the first kernel that differs,
// writes that alone as the reproducer, and throws `Error`.
void verify(const VerifyArguments& arguments);

// Prints the latency beside that of eager.
void bench(const BenchArguments& arguments);

// Prints LibTorch's version and path, and last "with CUDA" or "without CUDA".
void describe_libtorch();

}  // namespace stoker::cli
