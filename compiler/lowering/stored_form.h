#pragma once

#include <optional>

#include "compiler/graph/tensor.h"

namespace stoker::compiler {

// How a tensor is handed to ATen or to the caller: a value to store, and a window on it.
struct StoredForm {
  Tensor base;
  std::optional<artifact::View> view;
};

enum class Strides {
  kAny,           // matrix products take transposed, sliced and broadcast operands as they are
  kAlignedStart,  // any, from a multiple of 16 bytes
  kAlignedRows,   // contiguous rows that each start at one
  kDense,         // each element of the memory shows once
  kContiguous,    // from the start of its memory, as a new tensor is
};

StoredForm stored_form(const Tensor& tensor, Strides allowed);

}  // namespace stoker::compiler
