#pragma once

#include "compiler/folding/rewriter.h"

namespace stoker::compiler {

// Moves a fixed scale and shift of a convolution's channels, which is what batch norm lowers to,
// into its filter and bias. The bias is then added by the kernel that reads the result, if one
// does: ATen would launch a kernel for it alone.
Computation fold_convolutions(Computation computation);

}  // namespace stoker::compiler
