#pragma once

#include "compiler/folding/rewriter.h"

namespace stoker::compiler {

// Gives each external step its tensors in a layout that it accepts: as a window on what is stored
// anyway where that will do, and else as a value of their own.
Computation store_operands(const Computation& computation);

}  // namespace stoker::compiler
