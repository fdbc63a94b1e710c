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
  kAny,         // libraries take transposed, sliced and broadcast operands as they are
  kDense,       // a result shows each element of its memory once
  kContiguous,  // nothing is known of what an arbitrary operator assumes
};

StoredForm stored_form(const Tensor& tensor, Strides allowed);

}  // namespace stoker::compiler
