#pragma once

#include <string>

#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

// For people who work on the compiler: a line for each value.
std::string dump(const TensorGraph& graph);
std::string dump(const Expr& expr);

}  // namespace stoker::compiler
