#pragma once

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

// The widest vector that is of use, whether or not the sizes are multiples of it.
int preferred_width(const LoopNest& nest);

// Splits `schedule.along` into vectors and their lanes, as wide as its extent allows.
ScheduledNest vectorize(LoopNest nest, Schedule schedule, const Ranges& sizes);

// The offset of the first lane, if the lanes are neighbours in memory and aligned as a vector.
std::optional<Expr> vector_offset(const Expr& offset, int width);

// How many loads and stores move one element where a vector would be of use.
int scalar_accesses(const ScheduledKernel& kernel);

}  // namespace stoker::compiler
