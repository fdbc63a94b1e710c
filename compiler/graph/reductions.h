#pragma once

#include "compiler/graph/tensor.h"

// All of these are over the last `axis_count` axes. Rows that are long, and too few to fill a GPU,
// are cut into pieces: one kernel reduces the pieces, and a second combines them in a fixed order.
namespace stoker::compiler {

// The result has the operand's type.
Tensor reduce(Reduction reduction, const Tensor& operand, int axis_count);

// Adds axes of size 1, so that a reduction's result broadcasts against its operand.
Tensor keep_axes(const Tensor& reduced, int axis_count);

struct Moments {
  Tensor mean;
  // What rounding left out of the mean. Far from zero, that is large beside the spread.
  Tensor mean_error;
  Tensor variance;  // not corrected for bias
};
Moments moments(const Tensor& operand, int axis_count);

struct Exponentials {
  Tensor largest;
  Tensor total;  // of exp(operand - largest)
};
Exponentials exponentials(const Tensor& operand, int axis_count);

}  // namespace stoker::compiler
