#pragma once

#include <map>
#include <string>
#include <vector>

#include "artifact/bundle.h"
#include "compiler/fusion/loop_nest.h"

namespace stoker::compiler {

// The distinct kernels of a model, without their cubins, in order of first use.
class KernelTable {
 public:
  int add(artifact::Kernel kernel);
  const std::vector<artifact::Kernel>& kernels() const { return kernels_; }

 private:
  std::vector<artifact::Kernel> kernels_;
  std::map<std::string, int> numbers_;  // by source
};

// The general kernel for a nest and, where the ranges leave it open, faster ones behind guards.
// In the result, a buffer's number is a `ValueId`.
artifact::Launch generate(const LoopNest& nest, const TensorGraph& graph, KernelTable& table);

}  // namespace stoker::compiler
