#pragma once

#include "compiler/codegen/generate.h"
#include "compiler/fusion/fuse.h"

namespace stoker::compiler {

// Generates the tasks' kernels, and gives each stored value a buffer. The arms of branches are left
// as they were captured.
artifact::Program assemble(const artifact::Program& captured, const TensorGraph& graph,
                           const Outcome& outcome, const std::vector<Task>& tasks,
                           KernelTable& kernels);

}  // namespace stoker::compiler
