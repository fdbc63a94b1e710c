#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/graph/tensor.h"

namespace stoker::compiler {

bool is_library_step(const artifact::Step& step);
bool is_convolution_step(const artifact::Step& step);

// A library call of a graph that gives a tensor of floats.
struct LibraryCall {
  static std::optional<LibraryCall> giving(const TensorGraph& graph, ValueId result);

  // The tensor that is passed under a name, if one is.
  std::optional<ValueId> operand(const std::string& name) const;
  const artifact::Argument* argument(std::string_view name) const;

  const artifact::Call* call = nullptr;
  ValueId external = 0;
  ValueId result = 0;
  std::map<std::string, ValueId> operands;
};

// One over a batch, so that the channels are axis 1.
struct Convolution : LibraryCall {
  static std::optional<Convolution> giving(const TensorGraph& graph, ValueId result);

  ValueId input = 0;
  ValueId filter = 0;
  std::optional<ValueId> bias;
  bool transposed = false;
};

struct CallOperand {
  Tensor tensor;
  std::optional<artifact::View> view;  // on the tensor's memory
};

// Adds a library call with these tensors and no others. Its result has their type.
Tensor add_library_call(artifact::Call call, const std::map<std::string, CallOperand>& tensors,
                        const Shape& shape, const Shape& strides);

}  // namespace stoker::compiler
