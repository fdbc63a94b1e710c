#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::client::simulator {

// The names in the declaration of a source's one `__global__` function.
struct KernelDeclaration {
  std::string name;
  std::vector<std::string> parameters;

  // Throws `Fault` unless there is exactly one kernel.
  static KernelDeclaration find(std::string_view cuda_source);
};

// A complete C++ file that runs one thread of the kernel on the host.
std::string host_source(std::string_view cuda_source);

}  // namespace stoker::client::simulator
