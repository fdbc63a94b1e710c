#pragma once

#include <span>
#include <variant>
#include <vector>

#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

// A handle on a value of a `TensorGraph`. With it a decomposition reads like the formula.
class Tensor {
 public:
  Tensor(TensorGraph& graph, ValueId id) : graph_(&graph), id_(id) {}

  TensorGraph& graph() const { return *graph_; }
  ValueId id() const { return id_; }
  const Value& value() const { return (*graph_)[id_]; }
  DType dtype() const { return value().dtype; }
  const Shape& shape() const { return value().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  const Expr& size(int dim) const { return shape().at(dim); }

  Tensor view(const IndexMap& map) const;
  // These three check, at run time if they must, that the sizes fit.
  Tensor reshape(const Shape& result) const;
  Tensor expand(const Shape& result) const;
  Tensor with_shape(const Shape& equal_shape) const;
  Tensor permute(std::span<const int> order) const { return view(permute_map(shape(), order)); }
  Tensor slice(int dim, const Expr& start, const Expr& count) const {
    return view(slice_map(shape(), dim, start, count));
  }

  Tensor to(DType target) const;
  // In the type that eager computes in: float32 for the half types.
  Tensor widened() const;
  Tensor copy() const;

 private:
  TensorGraph* graph_;
  ValueId id_;
};

using Tensors = std::vector<Tensor>;

inline DType compute_type(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }

// Of rank 0.
Tensor real_literal(TensorGraph& graph, double value, DType dtype);
Tensor integer_literal(TensorGraph& graph, int64_t value, DType dtype);
// An int64 tensor that holds `value` at each element's coordinates.
Tensor index_tensor(TensorGraph& graph, const Shape& shape, const Expr& value);

// The shape that all the tensors broadcast to.
Shape broadcast_shape(const Tensors& tensors);

// A tensor, or a number that takes the type of the tensors beside it.
class Operand {
 public:
  Operand(Tensor tensor) : value_(tensor) {}  // NOLINT(google-explicit-constructor)
  Operand(double number) : value_(number) {}  // NOLINT(google-explicit-constructor)

  const Tensor* tensor() const { return std::get_if<Tensor>(&value_); }
  Tensor like(const Tensor& other) const;

 private:
  std::variant<Tensor, double> value_;
};

// These broadcast, but never promote.
Tensor apply(const ScalarOp& op, std::initializer_list<Operand> operands);
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);

inline Tensor operator-(const Tensor& a) { return apply(scalar::kNegate, {a}); }
inline Tensor operator+(Operand a, Operand b) { return apply(scalar::kAdd, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return apply(scalar::kSubtract, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return apply(scalar::kMultiply, {a, b}); }
inline Tensor operator/(Operand a, Operand b) { return apply(scalar::kDivide, {a, b}); }
inline Tensor operator&(Operand a, Operand b) { return apply(scalar::kAnd, {a, b}); }
inline Tensor operator|(Operand a, Operand b) { return apply(scalar::kOr, {a, b}); }
inline Tensor operator<(Operand a, Operand b) { return apply(scalar::kLess, {a, b}); }
inline Tensor operator<=(Operand a, Operand b) { return apply(scalar::kLessEqual, {a, b}); }
inline Tensor operator>(Operand a, Operand b) { return b < a; }
inline Tensor operator>=(Operand a, Operand b) { return b <= a; }
inline Tensor eq(Operand a, Operand b) { return apply(scalar::kEqual, {a, b}); }
inline Tensor ne(Operand a, Operand b) { return apply(scalar::kNotEqual, {a, b}); }
// Both give NaN if either operand is.
inline Tensor minimum(Operand a, Operand b) { return apply(scalar::kMinimum, {a, b}); }
inline Tensor maximum(Operand a, Operand b) { return apply(scalar::kMaximum, {a, b}); }
inline Tensor is_nan(const Tensor& a) { return ne(a, a); }
inline Tensor abs(const Tensor& a) { return apply(scalar::kAbs, {a}); }
inline Tensor exp(const Tensor& a) { return apply(scalar::kExp, {a}); }
inline Tensor expm1(const Tensor& a) { return apply(scalar::math("expm1({})"), {a}); }
inline Tensor log(const Tensor& a) { return apply(scalar::math("log({})"), {a}); }
inline Tensor log1p(const Tensor& a) { return apply(scalar::math("log1p({})"), {a}); }
inline Tensor sqrt(const Tensor& a) { return apply(scalar::math("sqrt({})"), {a}); }
inline Tensor rsqrt(const Tensor& a) { return apply(scalar::math("rsqrt({})"), {a}); }
inline Tensor tanh(const Tensor& a) { return apply(scalar::math("tanh({})"), {a}); }
inline Tensor floor(const Tensor& a) { return apply({"floor({})"}, {a}); }

// See `primitive::Choose`. The tensors have one shape and type.
Tensor choose(const Expr& condition, const Tensor& if_true, const Tensor& if_false);
// Of one or more parts, which have one rank and type.
Tensor concatenate(std::span<const Tensor> parts, int dim);

struct IndexTensor {
  Tensor indices;  // broadcast to the map's shape
  primitive::Lookup lookup;
};
// `lookup(n)` in the map stands for `indices[n]`.
Tensor gather(const Tensor& source, const IndexMap& map, const std::vector<IndexTensor>& indices);
// `base`, but with `updates` in the place of the view `map`, which has no element twice.
Tensor scatter(const Tensor& base, const IndexMap& map, const Tensor& updates,
               const std::vector<IndexTensor>& indices = {});

}  // namespace stoker::compiler
