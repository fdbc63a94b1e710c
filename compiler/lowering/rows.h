#pragma once

#include <vector>

#include "compiler/graph/reductions.h"

namespace stoker::compiler {

// A tensor seen as rows to reduce, with the reduced dimensions moved last. All the methods take
// tensors of the shape of `values()`.
class Rows {
 public:
  // No dimensions means all of them.
  Rows(const Tensor& tensor, const std::vector<int64_t>& dims);
  static Rows of_last(const Tensor& tensor, int count);

  const Tensor& values() const { return values_; }
  Expr length() const;
  // Each element's position in its row.
  Tensor positions() const;
  // Undoes the move.
  Tensor restore(const Tensor& x) const;

  // These keep the reduced dimensions, so that their results broadcast against the rows.
  Tensor reduce(Reduction reduction, const Tensor& x) const;
  Tensor sum(const Tensor& x) const { return reduce(Reduction::kSum, x); }
  Tensor mean(const Tensor& x) const;

  struct Moments {
    Tensor mean;
    Tensor centered;
    Tensor variance;  // not corrected for bias
  };
  Moments moments(const Tensor& x) const;
  Exponentials exponentials(const Tensor& x) const;

 private:
  Tensor values_;
  std::vector<int> order_;
  int count_ = 0;
};

}  // namespace stoker::compiler
