#pragma once

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

// A condition on sizes under which no index of the nest, and no step in computing one, leaves 32
// bits.
Expr fits_32_bits(ScheduledNest scheduled);

}  // namespace stoker::compiler
