#pragma once

#include "compiler/fusion/loop_nest.h"

namespace stoker::compiler {

// Turns the sums behind softmax and variance into `loop::CenteredSum`s, so that a row which is too
// long for registers is read once for all its statistics.
void gather_statistics_in_one_pass(LoopNest& nest);

}  // namespace stoker::compiler
