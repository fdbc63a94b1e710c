#pragma once

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

// A condition on sizes under which no index of the kernel, and no step in computing one, leaves 32
// bits.
Expr fits_32_bits(ScheduledKernel kernel);

}  // namespace stoker::compiler
