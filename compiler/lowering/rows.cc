#include "compiler/lowering/rows.h"

#include <algorithm>
#include <numeric>

#include "compiler/lowering/operation.h"

namespace stoker::compiler {

Rows::Rows(const Tensor& tensor, const std::vector<int64_t>& dims)
    : values_(tensor), order_(tensor.rank()) {
  std::vector<bool> reduced(tensor.rank(), dims.empty());
  if (tensor.rank() > 0) {
    for (const int64_t dim : dims) reduced[wrap_dim(dim, tensor.rank())] = true;
  }
  std::iota(order_.begin(), order_.end(), 0);
  count_ = static_cast<int>(
      std::ranges::stable_partition(order_, [&](int dim) { return !reduced[dim]; }).size());
  values_ = tensor.permute(order_);
}

Rows Rows::of_last(const Tensor& tensor, int count) {
  decline_unless(count > 0);
  std::vector<int64_t> dims(count);
  std::iota(dims.begin(), dims.end(), -count);
  return {tensor, dims};
}

Expr Rows::length() const { return artifact::product(std::span(values_.shape()).last(count_)); }

Tensor Rows::positions() const {
  const Shape& shape = values_.shape();
  const std::vector<Expr> coordinates = identity_map(shape).index;
  return index_tensor(values_.graph(), shape,
                      offset_of(std::span(coordinates).last(count_),
                                artifact::contiguous_strides(std::span(shape).last(count_))));
}

Tensor Rows::restore(const Tensor& x) const {
  std::vector<int> inverse(order_.size());
  for (size_t n = 0; n < order_.size(); ++n) inverse[order_[n]] = static_cast<int>(n);
  return x.permute(inverse);
}

Tensor Rows::reduce(Reduction reduction, const Tensor& x) const {
  const Tensor result = compiler::reduce(reduction, x, count_);
  IndexMap kept = identity_map(result.shape());
  kept.shape.resize(x.rank(), 1);
  return result.view(kept);
}

Tensor Rows::mean(const Tensor& x) const {
  return sum(x) / index_tensor(x.graph(), {}, length()).to(x.dtype());
}

// Far from zero, the first mean's rounding error is large beside the spread. The second pass
// measures that error along with the squares, which costs no further read.
Rows::Moments Rows::moments(const Tensor& x) const {
  const Tensor rough_mean = mean(x);
  const Tensor deviation = x - rough_mean;
  const Tensor error = mean(deviation);
  return {.mean = rough_mean,
          .centered = deviation - error,
          .variance = maximum(mean(deviation * deviation) - error * error, 0)};
}

}  // namespace stoker::compiler
