#pragma once

#include "compiler/graph/ranges.h"

namespace stoker::compiler {

// Removes the divisions, extrema and tests that the ranges decide. This is what makes views free:
// a reshape, followed by an access with strides, usually cancels to a plain offset.
Expr simplify(const Expr& expr, const Ranges& ranges);
Shape simplify(Shape exprs, const Ranges& ranges);

inline bool proves(const Expr& condition, const Ranges& ranges) {
  return simplify(condition, ranges) == 1;
}

}  // namespace stoker::compiler
