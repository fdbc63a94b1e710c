#pragma once

#include <cstddef>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::client {

// The positions of the tensors among the inputs. In this order they are a program's first buffers.
std::vector<size_t> tensor_inputs(const artifact::Signature& signature);

// An input whose layout shows in the results. `as_strided` reads whatever strides put at an
// address, and in eager the strides of most results follow those of their operands.
struct AddressedInput {
  artifact::BufferId buffer = 0;
  const artifact::Step* by = nullptr;  // in the graph
  bool gives_offset = false;           // from the start of a storage, which may be the input's
};

std::vector<AddressedInput> addressed_inputs(const artifact::Variant& variant);

}  // namespace stoker::client
