#pragma once

#include "compiler/folding/rewriter.h"

namespace stoker::compiler {

// Gives 2-D and 3-D convolutions their tensors with the channels innermost, as tensor cores need
// them. What is computed between convolutions gets its axes in that order too, and its users get a
// view of it. Later passes therefore know nothing of layouts.
Computation use_channels_last(Computation computation);

}  // namespace stoker::compiler
