#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::artifact {

struct GivenTensor {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> sizes;
};
// What a caller passed for one input: a tensor, or None, a bool, an int, a float or a string.
using GivenInput = std::variant<GivenTensor, Argument>;

struct Selection {
  size_t variant = 0;
  // Indexed by `SymbolId`. Those that are not `bound` get their values while the model runs.
  std::vector<int64_t> symbols;
  std::vector<bool> bound;
};

// Checks the validity guards. `inputs` follows the order of `Signature::inputs`. If no variant
// accepts them, throws a `GuardError` that starts with `model_name` and gives the guard and values.
Selection select_variant(const Bundle& bundle, std::string_view model_name,
                         std::span<const GivenInput> inputs);

// For people: "float32[batch, 3]", and an expression with the symbols' names.
std::string describe(const TensorType& type, const Signature& signature);
std::string describe(const Expr& expr, const Signature& signature);
std::string describe(const Argument& scalar, const Signature& signature);

}  // namespace stoker::artifact
