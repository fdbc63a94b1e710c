#pragma once

#include <compare>
#include <string_view>

namespace stoker::compiler {

// An operation on single elements, given by its spelling in CUDA C++. Its operands have one type,
// and never a half type. The functions that are not CUDA's own are in codegen/device/.
struct ScalarOp {
  std::string_view for_floats;
  std::string_view for_integers = for_floats;
  int cost = 1;  // roughly, in additions
  bool gives_bool = false;
  bool divides = false;  // by its second operand, which as an integer must not be zero

  auto operator<=>(const ScalarOp&) const = default;
};

namespace scalar {

constexpr int kMathCost = 10;

// One of CUDA's math functions, such as "exp({})".
constexpr ScalarOp math(std::string_view call) { return {.for_floats = call, .cost = kMathCost}; }

// These two take other types as well: any for a cast, and a bool first for a selection.
constexpr ScalarOp kCast{.for_floats = "convert<{1}>({0})", .cost = 0};
constexpr ScalarOp kWhere{"{} ? {} : {}"};

constexpr ScalarOp kNegate{"-{}", "wrapping_subtract(0, {})"};
constexpr ScalarOp kAbs{"fabs({})", "{0} < 0 ? wrapping_subtract(0, {0}) : {0}"};
constexpr ScalarOp kAdd{"{} + {}", "wrapping_add({}, {})"};
constexpr ScalarOp kSubtract{"{} - {}", "wrapping_subtract({}, {})"};
constexpr ScalarOp kMultiply{"{} * {}", "wrapping_multiply({}, {})"};
constexpr ScalarOp kMultiplyAdd{"fma({}, {}, {})"};
constexpr ScalarOp kDivide{.for_floats = "{} / {}", .cost = 4};
constexpr ScalarOp kMinimum{"minimum({}, {})"};
constexpr ScalarOp kMaximum{"maximum({}, {})"};
constexpr ScalarOp kPower{"pow({}, {})", "integer_power({}, {})", kMathCost};
constexpr ScalarOp kExp = math("exp({})");

constexpr ScalarOp division(std::string_view for_floats, std::string_view for_integers) {
  return {for_floats, for_integers, kMathCost, false, true};
}
constexpr ScalarOp kTruncatingDivide = division("trunc({} / {})", "truncating_divide({}, {})");
constexpr ScalarOp kTruncatingRemainder = division("fmod({}, {})", "truncating_remainder({}, {})");
constexpr ScalarOp kFloorDivide = division("float_floor_divide({}, {})", "floor_divide({}, {})");
constexpr ScalarOp kFloorRemainder =
    division("float_floor_remainder({}, {})", "floor_remainder({}, {})");

constexpr ScalarOp kAnd{"{} & {}"};
constexpr ScalarOp kOr{"{} | {}"};
constexpr ScalarOp kXor{"{} ^ {}"};
constexpr ScalarOp kShiftLeft{"shift_left({}, {})"};
constexpr ScalarOp kShiftRight{"shift_right({}, {})"};

constexpr ScalarOp test(std::string_view form) { return {.for_floats = form, .gives_bool = true}; }
constexpr ScalarOp kEqual = test("{} == {}");
constexpr ScalarOp kNotEqual = test("{} != {}");
constexpr ScalarOp kLess = test("{} < {}");
constexpr ScalarOp kLessEqual = test("{} <= {}");

}  // namespace scalar

enum class Reduction { kSum, kProduct, kMinimum, kMaximum };

}  // namespace stoker::compiler
