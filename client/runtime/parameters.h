#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <utility>
#include <vector>

#include "artifact/bundle.h"
#include "client/runtime/backend.h"
#include "stoker/model.h"

namespace stoker::client {

// Of a weight or a constant.
std::vector<int64_t> fixed_sizes(const artifact::TensorType& type);

// Reads from `options.weights` whatever `bundle` names.
TensorMap given_weights(const artifact::Bundle& bundle, const LoadOptions& options);

// The tensor under any of the weight's names, or an undefined one. Throws `Error` if it has another
// type or shape, or if tied names hold different values.
at::Tensor find_weight(const artifact::Weight& weight, const TensorMap& given);

at::Tensor tensor_from(const artifact::Constant& constant);

// One model's weights and constants, copied to its device. Those that a plan writes are its state.
class Parameters {
 public:
  // Throws `Error`, naming them, if weights that a plan uses are missing or misshapen.
  Parameters(const artifact::Bundle& bundle, const TensorMap& weights, const Backend& backend);

  // What follows the inputs among the variant's parameters. A weight that no plan uses is
  // undefined.
  std::span<const DeviceTensor> of(size_t variant) const { return by_variant_[variant]; }

  bool has_state() const { return !state_.empty(); }
  void reset_state() const;

 private:
  struct State {
    at::Tensor live;
    at::Tensor initial;  // on the host
  };

  DeviceTensor place(const at::Tensor& source, bool is_state, const Backend& backend);

  std::vector<std::vector<DeviceTensor>> by_variant_;
  std::vector<State> state_;
};

}  // namespace stoker::client
