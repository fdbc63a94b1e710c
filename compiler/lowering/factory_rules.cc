#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

// A factory's tensor, size and dtype arguments only say what the recorded result does.
Tensor fill_result(Operation& op, const Tensor& value) {
  op.ignore({"self", "size", "stride", "dtype"});
  return value.expand(op.result().shape);
}

auto filled_with(double value) {
  return [=](Operation& op) {
    return fill_result(op, real_literal(op.graph(), value, op.result().dtype));
  };
}

auto filled_from(std::string_view argument) {
  return [=](Operation& op) { return fill_result(op, op.operand(argument, op.result().dtype)); };
}

Tensor arange(Operation& op) {
  op.ignore({"dtype"});
  const artifact::TensorType result = op.result();
  decline_unless(result.shape.size() == 1);
  const auto is_integer = [&](std::string_view key) {
    return !op.has(key) || op.argument(key).as<Expr>();
  };
  op.ignore({"end"});
  if (is_integer("start") && is_integer("step")) {
    const Expr start = op.has("start") ? op.size("start") : 0;
    const Expr step = op.has("step") ? op.size("step") : 1;
    return index_tensor(op.graph(), result.shape, start + step * axis(0));
  }
  decline_unless(is_float(result.dtype));
  const Tensor position = index_tensor(op.graph(), result.shape, axis(0)).to(DType::kFloat64);
  return op.operand_or("start", DType::kFloat64, 0) +
         op.operand_or("step", DType::kFloat64, 1) * position;
}

// Each half counts from its own end, so that both ends are exact, as in eager.
Tensor linspace(Operation& op) {
  op.ignore({"steps", "dtype"});
  const artifact::TensorType result = op.result();
  decline_unless(result.shape.size() == 1 && is_float(result.dtype));
  const auto number = [&](const Expr& value) {
    return index_tensor(op.graph(), result.shape, value).to(compute_type(result.dtype));
  };
  const Expr last = result.shape[0] - 1;
  const Tensor start = op.operand("start", result.dtype).widened().expand(result.shape);
  const Tensor end = op.operand("end", result.dtype).widened();
  const Tensor step = (end - start) / number(max(last, 1));
  return choose(less(axis(0), max(floor_div(result.shape[0], 2), 1)),
                start + step * number(axis(0)), end - step * number(last - axis(0)));
}

Tensor eye(Operation& op) {
  op.ignore({"n", "m", "dtype"});
  decline_unless(op.result().shape.size() == 2);
  return index_tensor(op.graph(), op.result().shape, equal(axis(0), axis(1)));
}

}  // namespace

Rules factory_rules() {
  return {
      // Zeros are as good as anything for `empty`, and keep results repeatable.
      {{"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty"},
       filled_with(0)},
      {{"ones", "ones_like", "new_ones"}, filled_with(1)},
      {{"full", "full_like", "new_full"}, filled_from("fill_value")},
      {{"fill"}, filled_from("value")},
      {{"scalar_tensor"}, filled_from("s")},
      {{"copy"}, filled_from("src")},
      {{"clone", "_to_copy"}, filled_from("self")},
      {{"arange"}, arange},
      {{"linspace.default"}, linspace},
      {{"eye"}, eye},
  };
}

}  // namespace stoker::compiler
