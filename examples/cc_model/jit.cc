#include "stoker/jit.h"

#include <ATen/ops/ones.h>

#include <iostream>

int main() {
  auto fast = stoker::jit([](const at::Tensor& x) { return x.reshape({x.size(0), 3, 2}).sum(-1); },
                          {.device = "sim"});
  for (const int64_t batch : {1, 2, 100}) {
    const at::Tensor sums = fast(at::ones({batch, 6}));
    std::cout << sums.sizes() << " adds up to " << sums.sum().item<float>() << "\n";
  }
  std::cout << "programs: " << fast.counts().programs << "\n";
  std::cout << "kernels compiled: " << fast.counts().kernels_compiled << "\n";
}
