#pragma once

#include "compiler/lowering/operation.h"

namespace stoker::compiler {

// The views that `slice` and `select` take of their input, and that their `_scatter` forms write.
IndexMap slice_view(Operation& op);
IndexMap select_view(Operation& op);

}  // namespace stoker::compiler
