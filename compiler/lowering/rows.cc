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
  return keep_axes(compiler::reduce(reduction, x, count_), count_);
}

Tensor Rows::mean(const Tensor& x) const {
  return sum(x) / index_tensor(x.graph(), {}, length()).to(x.dtype());
}

Rows::Moments Rows::moments(const Tensor& x) const {
  const auto [mean, mean_error, variance] = compiler::moments(x, count_);
  return {.mean = keep_axes(mean, count_),
          .centered = x - keep_axes(mean, count_) - keep_axes(mean_error, count_),
          .variance = keep_axes(variance, count_)};
}

Exponentials Rows::exponentials(const Tensor& x) const {
  const auto [largest, total] = compiler::exponentials(x, count_);
  return {keep_axes(largest, count_), keep_axes(total, count_)};
}

}  // namespace stoker::compiler
