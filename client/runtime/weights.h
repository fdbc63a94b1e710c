#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "artifact/bundle.h"
#include "stoker/model.h"

// Finds the tensors that a bundle names among those that a user gives.
namespace stoker::client {

// Of a weight or a constant.
std::vector<int64_t> fixed_sizes(const artifact::TensorType& type);

// Reads from `options.weights` whatever `bundle` names.
TensorMap given_weights(const artifact::Bundle& bundle, const LoadOptions& options);

// The tensor under any of the weight's names, or an undefined one. Throws `Error` if it has another
// type or shape, or if tied names hold different values.
at::Tensor find_weight(const artifact::Weight& weight, const TensorMap& given);

// By position, and undefined where it is not `needed`. Also throws `Error` for those that are
// missing.
std::vector<at::Tensor> find_weights(const artifact::Signature& signature,
                                     const std::vector<bool>& needed, const TensorMap& given);

at::Tensor tensor_from(const artifact::Constant& constant);

}  // namespace stoker::client
