#include "compiler/hot_shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "artifact/error.h"

namespace stoker::compiler {
namespace {

using artifact::Expr;
using artifact::Variant;

// Fixes the named sizes, and says whether the variant's guards still admit any call.
bool fix_sizes(Variant& variant, const HotShape& sizes) {
  artifact::Signature& signature = variant.signature;
  bool admitted = true;
  std::map<artifact::SymbolId, int64_t> values;
  for (artifact::SymbolId id = 0; id < std::ssize(signature.symbols); ++id) {
    artifact::Symbol& symbol = signature.symbols[id];
    const auto size = sizes.find(symbol.name);
    if (size == sizes.end()) continue;
    admitted &= size->second >= symbol.min && size->second <= symbol.max;
    values[id] = symbol.min = symbol.max = size->second;
  }
  const auto fix = [&](Expr& expr) {
    expr = expr.substitute([&](artifact::SymbolId id) {
      return values.contains(id) ? std::optional<Expr>(values[id]) : std::nullopt;
    });
  };
  for (artifact::Input& input : signature.inputs) {
    if (auto* type = std::get_if<artifact::TensorType>(&input.expected)) {
      std::ranges::for_each(type->shape, fix);
    } else {
      for_each_expr(std::get<artifact::Argument>(input.expected), fix);
    }
  }
  if (!admitted) return false;
  std::ranges::for_each(signature.guards, fix);
  std::erase(signature.guards, Expr(1));
  if (std::ranges::count(signature.guards, Expr(0)) > 0) return false;
  for_each_expr(variant.graph, fix);
  variant.specialized = true;
  return true;
}

// A variant that was captured at a fixed size has no symbol to tell that it is the wrong one.
bool sizes_conflict(const artifact::Signature& a, const artifact::Signature& b) {
  for (size_t i = 0; i < a.inputs.size(); ++i) {
    const auto* x = std::get_if<artifact::TensorType>(&a.inputs[i].expected);
    const auto* y = std::get_if<artifact::TensorType>(&b.inputs[i].expected);
    for (size_t axis = 0; x && y && axis < std::min(x->shape.size(), y->shape.size()); ++axis) {
      const Expr& first = x->shape[axis];
      if (first.as_constant() && y->shape[axis].as_constant() && first != y->shape[axis])
        return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Variant> specialize(const std::vector<Variant>& variants, const HotShape& sizes) {
  std::vector<std::string> names;
  for (const artifact::Symbol& symbol : variants.front().signature.symbols)
    names.push_back(symbol.name);
  std::vector<std::string> wanted;
  for (const auto& [name, size] : sizes) {
    wanted.push_back(fmt::format("{}={}", name, size));
    if (std::ranges::count(names, name) > 0) continue;
    throw UsageError(fmt::format("a hot shape names {}, but the model's dynamic sizes are: {}.",
                                 name,
                                 names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
  }
  Variant declared{.signature = variants.front().signature};
  fix_sizes(declared, sizes);
  std::vector<Variant> hot;
  for (Variant variant : variants) {
    if (fix_sizes(variant, sizes) && !sizes_conflict(declared.signature, variant.signature)) {
      hot.push_back(std::move(variant));
    }
  }
  if (hot.empty()) {
    throw UsageError(
        fmt::format("the hot shape {} lies outside the sizes that the model was captured for.",
                    fmt::join(wanted, ",")));
  }
  return hot;
}

}  // namespace stoker::compiler
