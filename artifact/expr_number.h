#pragma once

#include <cstdint>

#include "artifact/expr.h"

namespace stoker::artifact {

// One of Python's ints or floats, computed from sizes.
//
// A float is a fraction for as long as Python's agrees with it, since the compiler can reason about
// `3 * n // 2`: while the denominator is a power of two, and for one more division if the result is
// then only rounded or compared. Any other is computed in floats, step for step as Python does.
struct Number {
  static constexpr int64_t kRounded = 0;
  static Number from_float(double value);

  Expr numerator;
  int64_t denominator = 1;  // if `kRounded`, the numerator is a float's bits
};

// Throws `Error` unless the number is sure to be an integer.
Expr whole(const Number& a);
// Has the sign of a - b.
Expr compare(const Number& a, const Number& b);
// The same number, never again as a fraction.
Number rounded(const Number& a);

Number negate(const Number& a);
Number absolute(const Number& a);
Number square_root(const Number& a);
Number add(const Number& a, const Number& b);
Number subtract(const Number& a, const Number& b);
Number multiply(const Number& a, const Number& b);
Number divide(const Number& a, const Number& b);
Number power(const Number& base, const Number& exponent);

Number round_down(const Number& a);
Number round_up(const Number& a);
Number round_to_even(const Number& a);
Number truncate(const Number& a);

}  // namespace stoker::artifact
