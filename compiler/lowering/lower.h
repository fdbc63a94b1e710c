#pragma once

#include <span>

#include "artifact/bundle.h"
#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

// Decomposes a captured program into the primitives of `graph`, and removes its mutation. Calls
// that no rule covers, and branches, stay as external steps. Throws `Error`, with the user's line,
// for a program whose meaning it cannot keep.
Outcome lower(const artifact::Program& program, std::span<const artifact::Origin> origins,
              TensorGraph& graph);

}  // namespace stoker::compiler
