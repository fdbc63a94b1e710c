#include <cfloat>
#include <cmath>
#include <numbers>

#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

using scalar::math;

auto unary(ScalarOp function) {
  return [=](Operation& op) { return apply(function, {op.computed(0)}); };
}

auto binary(ScalarOp function) {
  return [=](Operation& op) { return apply(function, {op.computed(0), op.computed(1)}); };
}

// Unlike in other arithmetic, eager rounds a number to a half type first, on the CPU and on CUDA.
auto remainder_by(ScalarOp function) {
  return [=](Operation& op) {
    const DType common = op.promoted({0, 1});
    if (!is_half(common)) return binary(function)(op);
    return apply(function, {op.operand(0, common).widened(), op.operand(1, common).widened()});
  };
}

// Integers are whole already.
auto rounding(std::string_view call) { return unary({call, "{}"}); }

auto comparison(Tensor (*compare)(Operand, Operand)) {
  return [=](Operation& op) {
    const DType common = op.promoted({0, 1});
    return compare(op.operand(0, common).widened(), op.operand(1, common).widened());
  };
}

auto logical(ScalarOp function) {
  return [=](Operation& op) {
    return apply(function, {op.operand(0, DType::kBool), op.operand(1, DType::kBool)});
  };
}

// A test of a float's class. An integer is tested as the float that it converts to.
auto classification(Tensor (*test)(const Tensor&)) {
  return [=](Operation& op) {
    const Tensor x = op.input();
    return test(is_float(x.dtype()) ? x.widened() : x.to(DType::kFloat32));
  };
}

Tensor scaled(Operation& op, Operation::Key key) {
  const Tensor x = op.computed(key);
  return op.has("alpha") && op.constant("alpha") != 1 ? x * op.computed("alpha") : x;
}

Tensor divide(Operation& op) {
  const std::string mode = op.text_or("rounding_mode", "");
  return binary(mode == "floor"   ? scalar::kFloorDivide
                : mode == "trunc" ? scalar::kTruncatingDivide
                                  : scalar::kDivide)(op);
}

// The same shortcuts as eager's, which differ from pow() at -0 and -inf.
Tensor power(Operation& op) {
  const Tensor x = op.computed(0);
  const std::optional<double> exponent = op.constant(1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (is_float(x.dtype())) {
    if (exponent == 0.5) return sqrt(x);
    if (exponent == -0.5) return rsqrt(x);
    if (exponent == -1) return 1 / x;
    if (exponent == -2) return 1 / (x * x);
  }
  return apply(scalar::kPower, {x, op.computed(1)});
}

Tensor clamp(Operation& op) {
  Tensor x = op.computed(0);
  if (op.has("min")) x = maximum(x, op.computed("min"));
  if (op.has("max")) x = minimum(x, op.computed("max"));
  return x;
}

Tensor sign(Operation& op) {
  const Tensor x = op.computed(0);
  return (x > 0).to(x.dtype()) - (x < 0).to(x.dtype());
}

Tensor bitwise_not(Operation& op) {
  const Tensor x = op.computed(0);
  return x.dtype() == DType::kBool ? eq(x, 0) : apply(scalar::kXor, {x, -1});
}

// Each end is exact, as in eager.
Tensor lerp(Operation& op) {
  const Tensor start = op.computed(0);
  const Tensor end = op.computed(1);
  const Tensor weight = op.computed(2);
  return where(abs(weight) < 0.5, start + weight * (end - start),
               end - (end - start) * (1 - weight));
}

Tensor nan_to_num(Operation& op) {
  const Tensor x = op.computed(0);
  if (!is_float(x.dtype())) {
    op.ignore({"nan", "posinf", "neginf"});
    return x;
  }
  const DType dtype = op.result().dtype;
  const double most = dtype == DType::kFloat16    ? 65504
                      : dtype == DType::kBFloat16 ? 0x1.fep127
                      : dtype == DType::kFloat32  ? FLT_MAX
                                                  : DBL_MAX;
  return where(is_nan(x), op.computed_or("nan", 0),
               where(eq(x, INFINITY), op.computed_or("posinf", most),
                     where(eq(x, -INFINITY), op.computed_or("neginf", -most), x)));
}

Tensor round_to_decimals(Operation& op) {
  constexpr ScalarOp kNearest{"rint({})", "{}"};
  const Tensor x = op.computed(0);
  const int64_t decimals = op.integer_or("decimals", 0);
  if (decimals == 0) return apply(kNearest, {x});
  // For the half types, the CPU and CUDA round at different steps.
  decline_unless(is_float(x.dtype()) && !is_half(op.result().dtype));
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? apply(kNearest, {x * scale}) / scale : apply(kNearest, {x / scale}) * scale;
}

Tensor logaddexp(Operation& op) {
  const Tensor a = op.computed(0);
  const Tensor b = op.computed(1);
  return where(eq(a, b) & eq(abs(a), INFINITY), a, maximum(a, b) + log1p(exp(-abs(a - b))));
}

Tensor xlogy(Operation& op) {
  const Tensor x = op.computed(0);
  const Tensor y = op.computed(1);
  return where(eq(x, 0) & eq(y, y), 0, x * log(y));
}

Tensor sinc(Operation& op) {
  const Tensor angle = op.computed(0) * std::numbers::pi;
  return where(eq(angle, 0), 1, apply(math("sin({})"), {angle}) / angle);
}

Tensor outer(Operation& op) {
  const Tensor column = op.computed(0);
  return column.reshape({column.size(0), 1}) * op.computed(1);
}

Tensor difference(Operation& op) {
  decline_unless(op.integer_or("n", 1) == 1);
  const int dim = wrap_dim(op.integer_or("dim", -1), op.input().rank());
  Tensors parts;
  for (const std::string_view name : {"prepend", "self", "append"}) {
    if (op.has(name)) parts.push_back(op.computed(name));
  }
  const Tensor x = concatenate(parts, dim);
  const Expr count = max(x.size(dim) - 1, 0);
  return x.slice(dim, 1, count) - x.slice(dim, 0, count);
}

Tensor select(Operation& op) {
  const DType dtype = op.result().dtype;
  return where(op.operand(0, DType::kBool), op.operand(1, dtype), op.operand(2, dtype));
}

Tensor masked_fill(Operation& op) {
  const Tensor x = op.input();
  return where(op.operand(1, DType::kBool), op.operand(2, x.dtype()), x);
}

}  // namespace

Rules arithmetic_rules() {
  return {
      {{"add"}, [](Operation& op) { return op.computed(0) + scaled(op, 1); }},
      {{"sub", "subtract"}, [](Operation& op) { return op.computed(0) - scaled(op, 1); }},
      {{"rsub"}, [](Operation& op) { return op.computed(1) - scaled(op, 0); }},
      {{"mul", "multiply"}, binary(scalar::kMultiply)},
      {{"div", "divide", "true_divide"}, divide},
      {{"floor_divide"}, binary(scalar::kFloorDivide)},
      {{"remainder"}, remainder_by(scalar::kFloorRemainder)},
      {{"fmod"}, remainder_by(scalar::kTruncatingRemainder)},
      {{"pow"}, power},
      {{"square"}, [](Operation& op) { return op.computed(0) * op.computed(0); }},
      {{"reciprocal"}, [](Operation& op) { return 1 / op.computed(0); }},
      {{"neg", "negative"}, unary(scalar::kNegate)},
      {{"abs", "absolute"}, unary(scalar::kAbs)},
      {{"sign", "sgn"}, sign},
      {{"maximum", "max.other"}, binary(scalar::kMaximum)},
      {{"minimum", "min.other"}, binary(scalar::kMinimum)},
      {{"fmax"}, binary({"fmax({}, {})", "maximum({}, {})"})},
      {{"fmin"}, binary({"fmin({}, {})", "minimum({}, {})"})},
      {{"clamp", "clip", "clamp_min", "clamp_max"}, clamp},
      {{"lerp"}, lerp},
      {{"addcmul"},
       [](Operation& op) {
         return op.computed(0) + op.computed_or("value", 1) * op.computed(1) * op.computed(2);
       }},
      {{"addcdiv"},
       [](Operation& op) {
         return op.computed(0) + op.computed_or("value", 1) * (op.computed(1) / op.computed(2));
       }},
      {{"nan_to_num"}, nan_to_num},
      {{"outer"}, outer},
      {{"diff"}, difference},
      {{"deg2rad"}, [](Operation& op) { return op.computed(0) * (std::numbers::pi / 180); }},
      {{"rad2deg"}, [](Operation& op) { return op.computed(0) * (180 / std::numbers::pi); }},

      {{"floor"}, rounding("floor({})")},
      {{"ceil"}, rounding("ceil({})")},
      {{"trunc", "fix"}, rounding("trunc({})")},
      {{"round"}, round_to_decimals},
      {{"frac"}, unary({"{0} - trunc({0})"})},

      {{"exp"}, unary(math("exp({})"))},
      {{"exp2", "special_exp2"}, unary(math("exp2({})"))},
      {{"expm1", "special_expm1"}, unary(math("expm1({})"))},
      {{"log"}, unary(math("log({})"))},
      {{"log2"}, unary(math("log2({})"))},
      {{"log10"}, unary(math("log10({})"))},
      {{"log1p", "special_log1p"}, unary(math("log1p({})"))},
      {{"sqrt"}, unary(math("sqrt({})"))},
      {{"rsqrt"}, unary(math("rsqrt({})"))},
      {{"sin"}, unary(math("sin({})"))},
      {{"cos"}, unary(math("cos({})"))},
      {{"tan"}, unary(math("tan({})"))},
      {{"asin", "arcsin"}, unary(math("asin({})"))},
      {{"acos", "arccos"}, unary(math("acos({})"))},
      {{"atan", "arctan"}, unary(math("atan({})"))},
      {{"sinh"}, unary(math("sinh({})"))},
      {{"cosh"}, unary(math("cosh({})"))},
      {{"tanh"}, unary(math("tanh({})"))},
      {{"asinh", "arcsinh"}, unary(math("asinh({})"))},
      {{"acosh", "arccosh"}, unary(math("acosh({})"))},
      {{"atanh", "arctanh"}, unary(math("atanh({})"))},
      {{"erf", "special_erf"}, unary(math("erf({})"))},
      {{"erfc", "special_erfc"}, unary(math("erfc({})"))},
      {{"atan2", "arctan2"}, binary(math("atan2({}, {})"))},
      {{"logaddexp"}, logaddexp},
      {{"xlogy"}, xlogy},
      {{"sinc"}, sinc},
      {{"hypot"}, binary(math("hypot({}, {})"))},
      {{"copysign"}, binary({"copysign({}, {})"})},

      {{"eq"}, comparison(eq)},
      {{"ne", "not_equal"}, comparison(ne)},
      {{"lt", "less"}, comparison(operator<)},
      {{"le", "less_equal"}, comparison(operator<=)},
      {{"gt", "greater"}, comparison(operator>)},
      {{"ge", "greater_equal"}, comparison(operator>=)},
      {{"isnan"}, classification(is_nan)},
      {{"isinf"}, classification([](const Tensor& x) { return eq(abs(x), INFINITY); })},
      {{"isposinf"}, classification([](const Tensor& x) { return eq(x, INFINITY); })},
      {{"isneginf"}, classification([](const Tensor& x) { return eq(x, -INFINITY); })},
      {{"isfinite"}, classification([](const Tensor& x) { return abs(x) < INFINITY; })},
      {{"where"}, select},
      {{"masked_fill"}, masked_fill},

      {{"logical_and"}, logical(scalar::kAnd)},
      {{"logical_or"}, logical(scalar::kOr)},
      {{"logical_xor"}, logical(scalar::kXor)},
      {{"logical_not"}, [](Operation& op) { return eq(op.operand(0, DType::kBool), 0); }},
      {{"bitwise_and", "__and__"}, binary(scalar::kAnd)},
      {{"bitwise_or", "__or__"}, binary(scalar::kOr)},
      {{"bitwise_xor", "__xor__"}, binary(scalar::kXor)},
      {{"bitwise_not"}, bitwise_not},
      {{"bitwise_left_shift", "__lshift__"}, binary(scalar::kShiftLeft)},
      {{"bitwise_right_shift", "__rshift__"}, binary(scalar::kShiftRight)},
  };
}

}  // namespace stoker::compiler
