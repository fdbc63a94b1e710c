#pragma once

#include <memory>

#include "client/simulator/capture.h"
#include "client/simulator/machine.h"

namespace stoker::client::simulator {

// Throws `Fault` unless the function is alive and was loaded for the current context.
Machine::Function& function_in_context(Machine& m, CUfunction handle);

// Runs the kernel now, as work of `stream`.
void run(Machine& m, KernelNode node, const std::shared_ptr<StreamState>& stream);

}  // namespace stoker::client::simulator
