#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace stoker::artifact {

enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  // Only ATen computes with the types from here on.
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat8E4M3,
  kFloat8E5M2,
  kComplex64,
  kComplex128,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;  // PyTorch's, without "torch."
  int size;
  int export_code;  // in a .pt2; these are not c10's codes
};

std::span<const DTypeInfo> all_dtypes();
std::optional<DType> dtype_named(std::string_view name);

inline std::string_view name_of(DType dtype) { return all_dtypes()[static_cast<int>(dtype)].name; }
inline int size_of(DType dtype) { return all_dtypes()[static_cast<int>(dtype)].size; }
inline bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
inline bool is_float(DType dtype) { return dtype >= DType::kFloat16 && dtype <= DType::kFloat64; }
inline bool is_fusible(DType dtype) { return dtype <= DType::kFloat64; }

}  // namespace stoker::artifact
