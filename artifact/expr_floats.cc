// The operators of `Expr` that compute in floats.
#include <bit>
#include <cmath>

#include "artifact/error.h"
#include "artifact/expr.h"

namespace stoker::artifact {
namespace {

int64_t bits_of(double value) {
  if (!std::isfinite(value)) throw Error("a size depends on a float that is not finite");
  return std::bit_cast<int64_t>(value + 0.0);  // has one zero
}

int64_t integer_of(double whole) {
  if (!(std::abs(whole) < 0x1p63)) throw Error("a size does not fit in 64 bits");
  return static_cast<int64_t>(whole);
}

}  // namespace

int64_t Expr::fold_floats(Op op, int64_t a, int64_t b) {
  const auto x = std::bit_cast<double>(a);
  const auto y = std::bit_cast<double>(b);
  switch (op) {
    case Op::kToFloat:
      return bits_of(static_cast<double>(a));
    case Op::kFloatAdd:
      return bits_of(x + y);
    case Op::kFloatMultiply:
      return bits_of(x * y);
    case Op::kFloatDivide:
      return bits_of(x / y);
    case Op::kFloatPower:
      return bits_of(std::pow(x, y));
    case Op::kSquareRoot:
      return bits_of(std::sqrt(x));
    case Op::kFloor:
      return integer_of(std::floor(x));
    case Op::kCeil:
      return integer_of(std::ceil(x));
    case Op::kRound:
      return integer_of(std::nearbyint(x));
    default:
      throw InternalError("an operator on integers was given floats");
  }
}

}  // namespace stoker::artifact
