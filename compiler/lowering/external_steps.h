#pragma once

#include "compiler/lowering/memory.h"

namespace stoker::compiler {

// Add a step that ATen or the runtime carries out, and record in `memory` what it defines and
// writes. Its operands may still be views: `store_operands` decides how they are handed over.
void add_external_call(artifact::Call call, const artifact::Program& program, Memory& memory,
                       TensorGraph& graph);
void add_branch(artifact::Branch branch, const artifact::Program& program, Memory& memory,
                TensorGraph& graph);

}  // namespace stoker::compiler
