#pragma once

#include <optional>

#include "compiler/graph/variables.h"

namespace stoker::compiler {

// `torch.result_type`: operands of a lower standing count only if they are of a higher kind, in
// the order bool, integer, float.
class TypePromotion {
 public:
  enum Standing { kTensor, kTensorOfRankZero, kNumber };

  void add(DType dtype, Standing standing);
  DType result() const;

 private:
  std::optional<DType> by_standing_[3];
};

}  // namespace stoker::compiler
