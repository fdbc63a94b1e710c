#pragma once

#include <optional>

#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

// The strides that a value has if it is stored.
Shape strides_in_memory(const Value& value);

// The strides and offset with which ATen can show `map` of a buffer without a copy, if it can.
std::optional<artifact::View> strided_view(const IndexMap& map, const Shape& buffer_strides,
                                           const Ranges& ranges);

// The condition on sizes under which a tensor with these strides is contiguous.
Expr is_contiguous(const Shape& shape, const Shape& strides);

}  // namespace stoker::compiler
