// Operators whose indices are read from tensors.
#include <algorithm>

#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

// `indices` become the axes from `first_axis` on, in a tensor of the given rank.
IndexTensor placed(const Tensor& indices, size_t first_axis, size_t rank,
                   primitive::Lookup lookup) {
  decline_unless(indices.dtype() == DType::kInt64 || indices.dtype() == DType::kInt32);
  decline_unless(lookup.bound != 0);
  IndexMap map = identity_map(indices.shape());
  map.shape.resize(rank - first_axis, 1);
  return {indices.view(map), std::move(lookup)};
}

// The view of `source` that has the indices' dimensions in the place of `dim`.
std::pair<IndexMap, std::vector<IndexTensor>> along(const Tensor& source, int dim,
                                                    const Tensor& indices) {
  IndexMap map;
  for (int n = 0; n < source.rank(); ++n) {
    map.index.push_back(n == dim ? lookup(0) : axis(map.shape.size()));
    if (n == dim) {
      map.shape.insert(map.shape.end(), indices.shape().begin(), indices.shape().end());
    } else {
      map.shape.push_back(source.size(n));
    }
  }
  return {map, {placed(indices, dim, map.shape.size(), {source.size(dim)})}};
}

Tensor as_list(const Tensor& indices) {
  return indices.reshape({artifact::product(indices.shape())});
}

Tensor embedding(Operation& op) {
  op.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});  // these only affect gradients
  decline_unless(op.input().rank() == 2);
  const auto [map, indices] = along(op.input(), 0, op.tensor("indices"));
  return gather(op.input(), map, indices);
}

// Rows of an identity matrix, so that a class out of range is reported.
Tensor one_hot(Operation& op) {
  const Expr classes = op.size("num_classes");
  decline_unless(op.simplified(less(0, classes)) == 1);  // -1 takes the count from the data
  const Tensor identity = index_tensor(op.graph(), {classes, classes}, equal(axis(0), axis(1)));
  const auto [map, indices] = along(identity, 0, op.input());
  return gather(identity, map, indices);
}

Tensor index_select(Operation& op) {
  const Tensor x = op.input();
  const auto [map, indices] =
      along(x, wrap_dim(op.integer("dim"), x.rank()), as_list(op.tensor("index")));
  return gather(x, map, indices);
}

Tensor index_copy(Operation& op) {
  const Tensor x = op.input();
  const auto [map, indices] =
      along(x, wrap_dim(op.integer("dim"), x.rank()), as_list(op.tensor("index")));
  return scatter(x, map, op.tensor("source").reshape(map.shape), indices);
}

Tensor gather_elements(Operation& op) {
  op.ignore({"sparse_grad"});
  const Tensor x = op.input();
  const Tensor indices = op.tensor("index");
  decline_unless(indices.rank() == x.rank() && artifact::product(indices.shape()) != 0);
  const int dim = wrap_dim(op.integer("dim"), x.rank());
  for (int n = 0; n < x.rank(); ++n) {
    if (n != dim) op.graph().require(less_equal(indices.size(n), x.size(n)));
  }
  IndexMap map = identity_map(indices.shape());
  map.index[dim] = lookup(0);
  return gather(x, map, {placed(indices, 0, x.rank(), {x.size(dim)})});
}

// x[i, :, j]. The indices broadcast together. Their dimensions take the place of the indexed ones
// if those are next to each other, and else come first.
Tensor advanced_index(Operation& op) {
  const Tensor x = op.input();
  std::vector<std::optional<Tensor>> given = op.optional_tensors("indices");
  decline_unless(std::ssize(given) <= x.rank());
  given.resize(x.rank());
  Tensors tensors;
  std::vector<int> dims;
  for (int n = 0; n < x.rank(); ++n) {
    if (!given[n]) continue;
    decline_unless(size_of(given[n]->dtype()) > 1);  // a mask gives a size that depends on data
    tensors.push_back(*given[n]);
    dims.push_back(n);
  }
  decline_unless(!dims.empty());
  const Shape common = broadcast_shape(tensors);
  const int place = dims.back() - dims.front() + 1 == std::ssize(dims) ? dims.front() : 0;
  const size_t rank = x.rank() - dims.size() + common.size();

  IndexMap map;
  std::vector<IndexTensor> indices;
  for (int n = 0; n < x.rank(); ++n) {
    if (n == place) map.shape.insert(map.shape.end(), common.begin(), common.end());
    if (given[n]) {
      map.index.push_back(lookup(indices.size()));
      indices.push_back(placed(given[n]->expand(common), place, rank, {x.size(n), true}));
    } else {
      map.index.push_back(axis(map.shape.size()));
      map.shape.push_back(x.size(n));
    }
  }
  return gather(x, map, indices);
}

// x[:, mask] = number. Other writes stay with ATen: their indices may repeat, and threads would
// race.
Tensor put_where_masked(Operation& op) {
  const Tensor x = op.input();
  const std::vector<std::optional<Tensor>> given = op.optional_tensors("indices");
  const Tensor value = op.tensor("values");
  decline_unless(std::ranges::count(given, true, &std::optional<Tensor>::has_value) == 1 &&
                 given.back() && given.back()->dtype() == DType::kBool && value.rank() == 0 &&
                 !op.flag_or("accumulate", false));
  const auto masked = std::span(x.shape()).subspan(std::min(given.size() - 1, x.shape().size()));
  decline_unless(given.back()->shape().size() <= masked.size());
  const Tensor mask =
      given.back()->with_shape({masked.begin(), masked.begin() + given.back()->rank()});
  IndexMap map = identity_map(mask.shape());
  map.shape.resize(masked.size(), 1);
  return where(mask.view(map), value.to(x.dtype()), x);
}

}  // namespace

Rules indexing_rules() {
  return {
      {{"embedding"}, embedding},
      {{"one_hot"}, one_hot},
      {{"index_put"}, put_where_masked},
      {{"index_select"}, index_select},
      {{"index_copy"}, index_copy},
      {{"gather"}, gather_elements},
      {{"index", "_unsafe_index"}, advanced_index},
  };
}

}  // namespace stoker::compiler
