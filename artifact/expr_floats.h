#pragma once

#include <cstdint>

#include "artifact/expr.h"

// Python's floats inside an `Expr`, for sizes such as int(n * 0.7). A float is held as its bits,
// which only the float operators read. They never see a kernel's loop variables.
namespace stoker::artifact {

#pragma GCC diagnostic ignored "-Wswitch"
namespace fop {
constexpr Expr::Op kToFloat{10}, kFloatAdd{11}, kFloatMultiply{12}, kFloatDivide{13},
    kFloatPower{14}, kSquareRoot{15}, kFloor{16}, kCeil{17}, kRound{18};
}

inline bool is_float_arithmetic(Expr::Op op) { return op >= fop::kToFloat; }

// Throws `Error` for a result that is not finite, or is too large for an integer.
int64_t fold_floats(Expr::Op op, int64_t a, int64_t b);

}  // namespace stoker::artifact
