#include "compiler/graph/tensor.h"

#include <algorithm>
#include <bit>

#include "artifact/error.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

// Nothing is ever computed for an empty tensor, so no later pass meets an extent of zero.
Tensor make(TensorGraph& graph, Value value) {
  if (artifact::product(value.shape) == 0 && !value.as<primitive::Copy>()) {
    value = {.op = primitive::Literal{}, .dtype = value.dtype, .shape = value.shape};
  }
  return {graph, graph.add(std::move(value))};
}

// Appends the index tensors to `operands`.
primitive::Reindex make_reindex(const IndexMap& map, const std::vector<IndexTensor>& indices,
                                const Ranges& ranges, std::vector<ValueId>& operands) {
  primitive::Reindex reindex;
  Ranges inside = ranges.over(map.shape);
  for (const auto& [tensor, read] : indices) {
    inside.set_extent(*lookup(reindex.lookups.size()).as_symbol(), read.bound + 1);
    reindex.lookups.push_back(read);
    operands.push_back(tensor.to(DType::kInt64).expand(map.shape).id());
  }
  reindex.index = simplify(map.index, inside);
  return reindex;
}

// An int64 tensor that follows from its coordinates alone, as an expression in them.
std::optional<Expr> as_index(const Tensor& tensor) {
  constexpr int64_t kLargest = int64_t{1} << 31;  // so that sums cannot wrap, as eager's would
  std::optional<Expr> index;
  if (const auto* literal = tensor.value().as<primitive::Literal>()) index = literal->bits;
  if (const auto* computed = tensor.value().as<primitive::IndexValue>()) index = computed->value;
  if (!index || tensor.dtype() != DType::kInt64) return std::nullopt;
  const auto is_small = [](const Expr::Term& term) {
    return term.coefficient > -kLargest && term.coefficient < kLargest;
  };
  return std::ranges::all_of(index->terms(), is_small) ? index : std::nullopt;
}

// Arithmetic on `arange` stays an expression, so that indexing by it is a view and needs no check.
std::optional<Tensor> fold_indices(const ScalarOp& op, const Tensors& operands) {
  const std::optional<Expr> a = as_index(operands.front());
  const std::optional<Expr> b = as_index(operands.back());
  if (!a || !b || (op != scalar::kAdd && op != scalar::kSubtract)) return std::nullopt;
  return index_tensor(operands[0].graph(), operands[0].shape(),
                      op == scalar::kAdd ? *a + *b : *a - *b);
}

Tensor make_pointwise(const ScalarOp& op, DType dtype, Tensors operands) {
  Value value{primitive::Pointwise{op}, dtype, broadcast_shape(operands), {}};
  for (Tensor& operand : operands) {
    operand = operand.expand(value.shape);
    value.operands.push_back(operand.id());
  }
  if (const std::optional<Tensor> folded = fold_indices(op, operands)) return *folded;
  return make(operands.front().graph(), std::move(value));
}

// A gather whose indices are expressions that cannot leave their range.
std::optional<IndexMap> as_plain_view(IndexMap map, const std::vector<IndexTensor>& indices) {
  for (size_t n = 0; n < indices.size(); ++n) {
    const std::optional<Expr> index = as_index(indices[n].indices.expand(map.shape));
    if (!index || !proves(both(less_equal(0, *index), less(*index, indices[n].lookup.bound)),
                          indices[n].indices.graph().ranges().over(map.shape))) {
      return std::nullopt;
    }
    for (Expr& source : map.index) source = source.substitute(*lookup(n).as_symbol(), *index);
  }
  return map;
}

}  // namespace

Tensor Tensor::view(const IndexMap& map) const {
  ensure(map.index.size() == shape().size(), "a view has the wrong rank");
  const Value& source = value();
  if (const primitive::Reindex* inner = source.as_view()) {
    return Tensor(*graph_, source.operands[0]).view(compose({shape(), inner->index}, map));
  }
  const Shape result = simplify(map.shape, graph_->ranges());
  if (source.as<primitive::Literal>() || artifact::product(result) == 0) {
    const auto* literal = source.as<primitive::Literal>();
    return make(*graph_, {literal ? *literal : primitive::Literal{}, dtype(), result, {}});
  }
  if (const auto* computed = source.as<primitive::IndexValue>()) {
    return index_tensor(*graph_, result, at(computed->value, map.index));
  }
  const Ranges inside = graph_->ranges().over(result);
  const std::vector<Expr> index = simplify(map.index, inside);
  if (result == shape() && index == simplify(identity_map(result).index, inside)) return *this;
  return make(*graph_, {primitive::Reindex{index, {}}, dtype(), result, {id_}});
}

Tensor Tensor::reshape(const Shape& result) const {
  graph_->require(equal(artifact::product(shape()), artifact::product(result)));
  return view(reshape_map(shape(), result));
}

Tensor Tensor::expand(const Shape& result) const {
  if (result == shape()) return *this;
  if (result.size() < shape().size()) throw Error("its shapes do not broadcast");
  for (int n = 0; n < rank(); ++n) {
    graph_->require(either(equal(size(n), 1), equal(size(n), result[n + result.size() - rank()])));
  }
  return view(broadcast_map(shape(), result));
}

Tensor Tensor::with_shape(const Shape& equal_shape) const {
  if (equal_shape == shape()) return *this;
  if (equal_shape.size() != shape().size()) throw Error("its ranks do not fit together");
  for (int n = 0; n < rank(); ++n) graph_->require(equal(size(n), equal_shape[n]));
  return view(identity_map(equal_shape));
}

Tensor Tensor::to(DType target) const {
  if (target == dtype()) return *this;
  if (const auto* literal = value().as<primitive::Literal>(); literal && dtype() == DType::kInt64) {
    return integer_literal(*graph_, literal->bits, target).expand(shape());
  }
  // Half types convert to and from float32 alone, as c10's do.
  if ((is_half(target) || is_half(dtype())) && target != DType::kFloat32 &&
      dtype() != DType::kFloat32) {
    return to(DType::kFloat32).to(target);
  }
  return make(*graph_, {primitive::Pointwise{scalar::kCast}, target, shape(), {id_}});
}

Tensor Tensor::widened() const { return to(compute_type(dtype())); }

Tensor Tensor::copy() const { return make(*graph_, {primitive::Copy{}, dtype(), shape(), {id_}}); }

Tensor real_literal(TensorGraph& graph, double value, DType dtype) {
  const DType held = is_float(dtype) ? compute_type(dtype) : DType::kFloat64;
  return make(graph, {primitive::Literal{std::bit_cast<int64_t>(value)}, held, {}, {}}).to(dtype);
}

Tensor integer_literal(TensorGraph& graph, int64_t value, DType dtype) {
  if (is_float(dtype)) return real_literal(graph, static_cast<double>(value), dtype);
  return make(graph, {primitive::Literal{value}, dtype, {}, {}});
}

Tensor index_tensor(TensorGraph& graph, const Shape& shape, const Expr& value) {
  Value result{.op = primitive::Literal{}, .dtype = DType::kInt64, .shape = shape};
  if (artifact::product(shape) != 0) {
    const Expr simplified = simplify(value, graph.ranges().over(shape));
    result.op = simplified.as_constant() ? Primitive(primitive::Literal{simplified.constant_term()})
                                         : Primitive(primitive::IndexValue{simplified});
  }
  return make(graph, std::move(result));
}

Shape broadcast_shape(const Tensors& tensors) {
  Shape result;
  for (const Tensor& tensor : tensors) {
    const Shape& shape = tensor.shape();
    if (shape.size() > result.size())
      result.insert(result.begin(), shape.size() - result.size(), 1);
    for (size_t n = 0; n < shape.size(); ++n) {
      Expr& size = result[n + result.size() - shape.size()];
      if (shape[n] == 1 || shape[n] == size || (size.as_constant() && size != 1)) continue;
      size = size == 1 || shape[n].as_constant() ? shape[n] : max(size, shape[n]);
    }
  }
  return simplify(result, tensors.front().graph().ranges());
}

Tensor Operand::like(const Tensor& other) const {
  if (tensor()) return *tensor();
  const double number = std::get<double>(value_);
  return is_float(other.dtype())
             ? real_literal(other.graph(), number, other.dtype())
             : integer_literal(other.graph(), static_cast<int64_t>(number), other.dtype());
}

Tensor apply(const ScalarOp& op, std::initializer_list<Operand> operands) {
  const Tensor model = *std::ranges::find_if(operands, &Operand::tensor)->tensor();
  Tensors tensors;
  for (const Operand& operand : operands) {
    tensors.push_back(operand.like(model));
    ensure(tensors.back().dtype() == model.dtype() && !is_half(model.dtype()),
           "an operand was not promoted");
  }
  return make_pointwise(op, op.gives_bool ? DType::kBool : model.dtype(), tensors);
}

Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const Tensor model = if_true.tensor() ? *if_true.tensor() : *if_false.tensor();
  const Tensors operands{condition, if_true.like(model), if_false.like(model)};
  ensure(condition.dtype() == DType::kBool && operands[1].dtype() == operands[2].dtype(),
         "a selection has the wrong types");
  return make_pointwise(scalar::kWhere, model.dtype(), operands);
}

Tensor choose(const Expr& condition, const Tensor& if_true, const Tensor& if_false) {
  ensure(if_true.dtype() == if_false.dtype() && if_true.shape() == if_false.shape(),
         "the sides of a choice differ");
  TensorGraph& graph = if_true.graph();
  if (artifact::product(if_true.shape()) == 0) return if_true;
  const Expr open = simplify(condition, graph.ranges().over(if_true.shape()));
  if (open.as_constant()) return open != 0 ? if_true : if_false;
  return make(
      graph,
      {primitive::Choose{open}, if_true.dtype(), if_true.shape(), {if_true.id(), if_false.id()}});
}

// Halves, so that any element is a logarithmic number of tests away.
Tensor concatenate(std::span<const Tensor> parts, int dim) {
  if (parts.size() == 1) return parts[0];
  const Tensor head = concatenate(parts.first(parts.size() / 2), dim);
  const Tensor rest = concatenate(parts.subspan(parts.size() / 2), dim);
  Shape fitting = head.shape();
  fitting[dim] = rest.size(dim);
  const Expr total = head.size(dim) + rest.size(dim);
  return choose(less(axis(dim), head.size(dim)), head.slice(dim, 0, total),
                rest.with_shape(fitting).slice(dim, -head.size(dim), total));
}

Tensor gather(const Tensor& source, const IndexMap& map, const std::vector<IndexTensor>& indices) {
  Value value{.op = primitive::Literal{}, .dtype = source.dtype(), .shape = map.shape};
  if (artifact::product(map.shape) != 0) {
    if (const std::optional<IndexMap> view = as_plain_view(map, indices)) return source.view(*view);
    value.operands = {source.id()};
    value.op = make_reindex(map, indices, source.graph().ranges(), value.operands);
  }
  return make(source.graph(), std::move(value));
}

Tensor scatter(const Tensor& base, const IndexMap& map, const Tensor& updates,
               const std::vector<IndexTensor>& indices) {
  if (artifact::product(map.shape) == 0) return base;
  Value value{.dtype = base.dtype(), .shape = base.shape()};
  const Tensor written = updates.to(base.dtype()).expand(map.shape);
  value.operands = {base.copy().id(), written.id()};
  value.op = primitive::Scatter{make_reindex(map, indices, base.graph().ranges(), value.operands)};
  return make(base.graph(), std::move(value));
}

}  // namespace stoker::compiler
