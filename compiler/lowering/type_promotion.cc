#include "compiler/lowering/type_promotion.h"

#include <algorithm>

namespace stoker::compiler {
namespace {

DType promote(DType a, DType b) {
  const auto [lower, higher] = std::minmax(a, b);
  if (lower == DType::kUInt8 && higher == DType::kInt8) return DType::kInt16;
  if (lower == DType::kFloat16 && higher == DType::kBFloat16) return DType::kFloat32;
  return higher;
}

int kind(DType dtype) { return is_float(dtype) ? 2 : dtype == DType::kBool ? 0 : 1; }

}  // namespace

void TypePromotion::add(DType dtype, Standing standing) {
  by_standing_[standing] = promote(by_standing_[standing].value_or(dtype), dtype);
}

DType TypePromotion::result() const {
  std::optional<DType> result;
  for (const std::optional<DType>& dtype : by_standing_) {
    if (dtype && (!result || kind(*dtype) > kind(*result))) result = dtype;
  }
  return result.value_or(DType::kFloat32);
}

}  // namespace stoker::compiler
