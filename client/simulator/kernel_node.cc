#include "client/simulator/kernel_node.h"

#include <cstring>
#include <vector>

#include "client/simulator/launch.h"

namespace stoker::client::simulator {

Machine::Function& function_in_context(Machine& m, CUfunction handle) {
  const int current = m.current_gpu().ordinal;
  Machine::Function& function = m.functions.at(handle);
  if (function.device != current) {
    fail(CUDA_ERROR_INVALID_HANDLE,
         "it was loaded for GPU {}, but the context of GPU {} is current", function.device,
         current);
  }
  return function;
}

void run(Machine& m, KernelNode node, const std::shared_ptr<StreamState>& stream) {
  const Machine::Function& function = function_in_context(m, node.function);
  const HostKernel& kernel = function.library->host_kernel(function.name);
  std::vector<void*> parameters;
  for (std::string& value : node.parameters) {
    const size_t index = parameters.size();
    parameters.push_back(value.data());
    if (!kernel.parameters()[index].is_pointer) continue;
    const void* pointer = nullptr;
    std::memcpy(static_cast<void*>(&pointer), value.data(), sizeof pointer);
    if (const auto owner = m.addresses.device_of(pointer); owner && *owner != function.device) {
      fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is memory of GPU {}, but the kernel runs on GPU {}",
           kernel.describe_parameter(index), *owner, function.device);
    }
  }
  Launch(kernel, node.grid, node.block, parameters.data(), m.addresses).run(stream);
}

}  // namespace stoker::client::simulator
