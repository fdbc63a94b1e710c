#include <torch/types.h>

#include "stoker/jit.h"

torch::Tensor sum_pairs(const torch::Tensor& x) {
  return torch::sum(x.reshape({x.size(0), 3, 2}), -1);
}

stoker::CcModel stoker_model() { return {sum_pairs, "x"}; }
