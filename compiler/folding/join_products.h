#pragma once

#include "compiler/folding/rewriter.h"

namespace stoker::compiler {

// Makes one matrix product of those that multiply one input by fixed weights, such as attention's
// Q, K and V. Their results become slices of its own.
Computation join_products(Computation computation);

}  // namespace stoker::compiler
