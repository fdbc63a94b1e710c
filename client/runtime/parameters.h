#pragma once

#include <ATen/core/Tensor.h>

#include <deque>
#include <map>
#include <vector>

#include "artifact/bundle.h"
#include "client/runtime/frame.h"
#include "stoker/model.h"

namespace stoker::client {

// What one model keeps on its device between calls: the weights and constants that calls use, and
// the results of setup steps. Variants share whatever is equal. What a plan writes is the state.
class Parameters {
 public:
  // Runs each variant's setup. Throws `Error`, naming them, if weights that a plan uses are missing
  // or misshapen. Needs what a `Frame` needs.
  Parameters(const artifact::Bundle& bundle, const TensorMap& weights, const Backend& backend,
             const std::deque<Executor>& executors, StreamHandle stream);
  Parameters(const Parameters&) = delete;
  Parameters& operator=(const Parameters&) = delete;

  // Null for inputs, and for weights that only setup uses, or nothing does.
  const LentTensors& of(size_t variant) const { return by_variant_[variant]; }
  size_t resident_bytes() const;

  bool has_state() const { return !state_.empty(); }
  void reset_state(const Backend& backend) const;

 private:
  class Loader;

  struct State {
    at::Tensor live;
    at::Tensor initial;  // on the host
  };

  std::map<int, DeviceTensor> resident_;  // by value number
  std::vector<LentTensors> by_variant_;
  std::vector<State> state_;
};

}  // namespace stoker::client
