#pragma once

#include "compiler/folding/rewriter.h"

namespace stoker::compiler {

struct Phases {
  Computation setup;
  // Has the setup's outputs as further parameters, and never writes or returns them.
  Computation call;
};

// Splits off what is the same on every call, and is worth doing once and keeping.
Phases hoist(Computation computation, int parameter_count);

}  // namespace stoker::compiler
