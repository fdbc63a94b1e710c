// Embeds one sequence with the bundle of ../encoder: embed encoder.stk encoder.safetensors sim

#include <ATen/ops/arange.h>
#include <ATen/ops/ones_like.h>

#include <iostream>

#include "stoker/model.h"

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "Usage: embed BUNDLE WEIGHTS DEVICE\n";
    return 2;
  }
  auto model = stoker::Model::load(argv[1], {.weights = argv[2], .device = argv[3]});
  const at::Tensor ids = at::arange(12, at::device(model.device()).dtype(at::kLong)).unsqueeze(0);
  const at::Tensor embedding = model({ids, at::ones_like(ids)})[0].cpu();
  model.check();
  for (int64_t n = 0; n < embedding.size(1); ++n)
    std::cout << embedding[0][n].item<float>() << "\n";
} catch (const stoker::Error& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
