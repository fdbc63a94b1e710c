#include "client/runtime/out_forms.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::Call;
using artifact::Expr;
using artifact::Program;
using artifact::TensorRef;
using artifact::View;

// A tensor whose view is spelled out.
struct Operand {
  artifact::BufferId buffer;
  View view;

  size_t rank() const { return view.shape.size(); }
  Argument as_argument() const { return {TensorRef{buffer, view}}; }
};

Operand operand_of(const TensorRef& tensor, const Program& plan) {
  const artifact::Buffer& buffer = plan.buffers[tensor.buffer];
  return {tensor.buffer, tensor.view.value_or(View{buffer.type.shape, buffer.strides, 0})};
}

std::optional<Operand> find_operand(const Call& call, std::string_view name, const Program& plan) {
  const auto found = std::ranges::find(call.arguments, name, &artifact::NamedArgument::name);
  const auto* tensor = found == call.arguments.end() ? nullptr : found->value.as<TensorRef>();
  return tensor ? std::optional(operand_of(*tensor, plan)) : std::nullopt;
}

// With all axes but the last as one, if its strides allow that.
std::optional<Operand> as_matrix(Operand operand) {
  const auto& [shape, strides, offset] = operand.view;
  if (shape.size() < 2) return std::nullopt;
  Expr rows = 1;
  Expr row_stride = shape.back() * strides.back();
  for (size_t axis = shape.size() - 1; axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (rows == 1) row_stride = strides[axis];
    if (strides[axis] != rows * row_stride) return std::nullopt;
    rows = rows * shape[axis];
  }
  operand.view = {{rows, shape.back()}, {row_stride, strides.back()}, offset};
  return operand;
}

Operand transposed(Operand matrix) {
  std::ranges::reverse(matrix.view.shape);
  std::ranges::reverse(matrix.view.strides);
  return matrix;
}

Call writing(Call call, std::string op, Argument out) {
  call.op = std::move(op);
  call.arguments.push_back({"out", std::move(out), /*written=*/true});
  call.results.clear();
  return call;
}

// As eager runs it. The `out=` form of `linear` itself would add the bias in a second kernel.
std::optional<Call> as_one_product(Call call, const Operand& left, const Operand& right,
                                   const std::optional<Operand>& bias, const Operand& result) {
  const std::optional<Operand> rows = as_matrix(left);
  const std::optional<Operand> out = as_matrix(result);
  if (!rows || !out || right.rank() != 2 || (bias && bias->rank() != 1)) return std::nullopt;
  call.arguments = {{bias ? "mat1" : "self", rows->as_argument()}, {"mat2", right.as_argument()}};
  if (bias) call.arguments.push_back({"self", bias->as_argument()});
  return writing(std::move(call), bias ? "aten.addmm.out" : "aten.mm.out", out->as_argument());
}

// A size that the call itself would give its value cannot be known before it.
bool follows_from_operands(const Operand& result, const Call& call, const Program& plan) {
  std::set<artifact::SymbolId> known;
  for (const artifact::NamedArgument& argument : call.arguments) {
    const auto* tensor = argument.value.as<TensorRef>();
    if (!tensor) continue;
    const Operand operand = operand_of(*tensor, plan);
    for (const Expr& size : operand.view.shape) size.collect_symbols(known);
  }
  return std::ranges::none_of(result.view.shape, [&](const Expr& size) {
    return size.any_symbol([&](artifact::SymbolId symbol) { return !known.contains(symbol); });
  });
}

std::optional<Call> out_form(const Call& call, const Program& plan) {
  const auto* made = call.kind == Call::Kind::kLibrary && call.results.size() == 1
                         ? std::get_if<artifact::BufferResult>(&call.results.front())
                         : nullptr;
  if (!made) return std::nullopt;
  const Operand result = operand_of({made->buffer}, plan);
  if (result.view.strides != artifact::contiguous_strides(result.view.shape) ||
      !follows_from_operands(result, call, plan)) {
    return std::nullopt;
  }
  const Argument whole{TensorRef{made->buffer}};
  const auto operand = [&](std::string_view name) { return find_operand(call, name, plan); };

  for (const std::string name : {"aten.mm.", "aten.addmm.", "aten.bmm.", "aten.baddbmm."}) {
    if (call.op == name + "default") return writing(call, name + "out", whole);
  }
  if (call.op == "aten.linear.default") {
    const std::optional<Operand> input = operand("input");
    const std::optional<Operand> weight = operand("weight");
    if (!input || !weight) return std::nullopt;
    return as_one_product(call, *input, transposed(*weight), operand("bias"), result);
  }
  if (call.op == "aten.matmul.default") {
    const std::optional<Operand> left = operand("self");
    const std::optional<Operand> right = operand("other");
    if (!left || !right) return std::nullopt;
    if (left->rank() > 2 && right->rank() > 2) return writing(call, "aten.matmul.out", whole);
    return as_one_product(call, *left, *right, std::nullopt, result);
  }
  return std::nullopt;
}

}  // namespace

void use_out_forms(Program& plan) {
  for (artifact::Step& step : plan.steps) {
    const auto* call = std::get_if<Call>(&step);
    if (std::optional<Call> better = call ? out_form(*call, plan) : std::nullopt) {
      step = *std::move(better);
    }
  }
}

}  // namespace stoker::client
