#include "artifact/expr_number.h"

#include <bit>
#include <cmath>

#include "artifact/error.h"

namespace stoker::artifact {
namespace {

constexpr int kMaxPower = 64;
constexpr int64_t kMaxDenominator = int64_t{1} << 20;

bool is_rounded(const Number& a) { return a.denominator == Number::kRounded; }

bool stay_exact(const Number& a, const Number& b) {
  return std::has_single_bit<uint64_t>(a.denominator) &&
         std::has_single_bit<uint64_t>(b.denominator) &&
         a.denominator * b.denominator <= kMaxDenominator;
}

Expr bits_of(const Number& a) { return rounded(a).numerator; }

Number in_floats(Expr::Op op, const Number& a, const Number& b) {
  return {Expr::apply(op, {bits_of(a), bits_of(b)}), Number::kRounded};
}

}  // namespace

Number Number::from_float(double value) {
  if (!std::isfinite(value)) throw Error("a size depends on a float that is not finite");
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::trunc(scaled) && std::abs(scaled) < 0x1p53) {
      return {static_cast<int64_t>(scaled), denominator};
    }
  }
  return {std::bit_cast<int64_t>(value), kRounded};
}

Expr whole(const Number& a) {
  const std::optional<Expr> quotient = divide_exactly(a.numerator, a.denominator);
  if (!quotient) throw Error("it is not a whole number");
  return *quotient;
}

Expr compare(const Number& a, const Number& b) {
  if (!is_rounded(a) && !is_rounded(b)) {
    return a.numerator * b.denominator - b.numerator * a.denominator;
  }
  const Number difference = subtract(a, b);
  return round_down(difference).numerator + round_up(difference).numerator;
}

Number rounded(const Number& a) {
  if (is_rounded(a)) return a;
  const Number top{Expr::apply(Expr::Op::kToFloat, {a.numerator}), Number::kRounded};
  return a.denominator == 1 ? top : in_floats(Expr::Op::kFloatDivide, top, {a.denominator});
}

Number negate(const Number& a) {
  return is_rounded(a) ? multiply(a, {-1}) : Number{-a.numerator, a.denominator};
}

Number absolute(const Number& a) {
  if (!is_rounded(a)) return {max(a.numerator, -a.numerator), a.denominator};
  return multiply(a, {2 * less_equal(0, round_down(a).numerator) - 1});
}

Number square_root(const Number& a) {
  return {Expr::apply(Expr::Op::kSquareRoot, {bits_of(a)}), Number::kRounded};
}

Number add(const Number& a, const Number& b) {
  if (!stay_exact(a, b)) return in_floats(Expr::Op::kFloatAdd, a, b);
  return {a.numerator * b.denominator + b.numerator * a.denominator, a.denominator * b.denominator};
}

Number subtract(const Number& a, const Number& b) { return add(a, negate(b)); }

Number multiply(const Number& a, const Number& b) {
  if (!stay_exact(a, b)) return in_floats(Expr::Op::kFloatMultiply, a, b);
  return {a.numerator * b.numerator, a.denominator * b.denominator};
}

Number divide(const Number& a, const Number& b) {
  const int64_t divisor = b.numerator.as_constant().value_or(0);
  if (!stay_exact(a, b) || divisor <= 0 || divisor > kMaxDenominator / a.denominator) {
    return in_floats(Expr::Op::kFloatDivide, a, b);
  }
  return {a.numerator * b.denominator, a.denominator * divisor};
}

Number power(const Number& base, const Number& exponent) {
  const int64_t count = divide_exactly(exponent.numerator, exponent.denominator)
                            .value_or(-1)
                            .as_constant()
                            .value_or(-1);
  if (base.denominator != 1 || count < 0 || count > kMaxPower) {
    return in_floats(Expr::Op::kFloatPower, base, exponent);
  }
  Expr result = 1;
  for (int i = 0; i < count; ++i) result = result * base.numerator;
  return {result};
}

Number round_down(const Number& a) {
  return {is_rounded(a) ? Expr::apply(Expr::Op::kFloor, {a.numerator})
                        : floor_div(a.numerator, a.denominator)};
}

Number round_up(const Number& a) {
  return {is_rounded(a) ? Expr::apply(Expr::Op::kCeil, {a.numerator})
                        : ceil_div(a.numerator, a.denominator)};
}

Number round_to_even(const Number& a) {
  return a.denominator == 1 ? a : Number{Expr::apply(Expr::Op::kRound, {bits_of(a)})};
}

Number truncate(const Number& a) {
  if (const std::optional<Expr> exact = divide_exactly(a.numerator, a.denominator)) return {*exact};
  if (is_rounded(a)) return {max(round_down(a).numerator, 0) + min(round_up(a).numerator, 0)};
  return {floor_div(max(a.numerator, 0), a.denominator) +
          ceil_div(min(a.numerator, 0), a.denominator)};
}

}  // namespace stoker::artifact
