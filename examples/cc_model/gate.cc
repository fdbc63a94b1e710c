#include <torch/nn/modules/linear.h>

#include "stoker/jit.h"

// It takes another path for large batches, so its bundle has two variants.
struct Gate : torch::nn::Module {
  torch::nn::Linear project = register_module("project", torch::nn::Linear(6, 4));

  torch::Tensor forward(const torch::Tensor& x, const torch::Tensor& bias) {
    const torch::Tensor y = project(x) - bias;
    return x.size(0) > 64 ? y.tanh() : y.relu();
  }
};

stoker::CcModel stoker_model() { return {std::make_shared<Gate>(), "x", "bias"}; }
