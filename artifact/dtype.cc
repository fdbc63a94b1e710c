#include "artifact/dtype.h"

namespace stoker::artifact {
namespace {

// In the order of the enumeration.
constexpr DTypeInfo kDTypes[] = {
    {DType::kBool, "bool", 1, 12},
    {DType::kUInt8, "uint8", 1, 1},
    {DType::kInt8, "int8", 1, 2},
    {DType::kInt16, "int16", 2, 3},
    {DType::kInt32, "int32", 4, 4},
    {DType::kInt64, "int64", 8, 5},
    {DType::kFloat16, "float16", 2, 6},
    {DType::kBFloat16, "bfloat16", 2, 13},
    {DType::kFloat32, "float32", 4, 7},
    {DType::kFloat64, "float64", 8, 8},
    {DType::kUInt16, "uint16", 2, 28},
    {DType::kUInt32, "uint32", 4, 34},
    {DType::kUInt64, "uint64", 8, 35},
    {DType::kFloat8E4M3, "float8_e4m3fn", 1, 29},
    {DType::kFloat8E5M2, "float8_e5m2", 1, 30},
    {DType::kComplex64, "complex64", 8, 10},
    {DType::kComplex128, "complex128", 16, 11},
};

}  // namespace

std::span<const DTypeInfo> all_dtypes() { return kDTypes; }

std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.name == name) return info.dtype;
  }
  return std::nullopt;
}

}  // namespace stoker::artifact
