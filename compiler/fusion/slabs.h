#pragma once

#include <vector>

#include "compiler/fusion/staging.h"

namespace stoker::compiler {

// A range of one axis of a value.
struct Slab {
  int axis = 0;
  Expr start;
  Expr size;
};

// Cuts a staged value where the concatenations that are inlined into it change from one part to the
// next. The slabs cover it, in order. There are none if it has no such cuts.
std::vector<Slab> slabs_of(const TensorGraph& graph, const std::vector<Fate>& fates, ValueId value);

}  // namespace stoker::compiler
