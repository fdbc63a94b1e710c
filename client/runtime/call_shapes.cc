#include "client/runtime/call_shapes.h"

#include <algorithm>
#include <utility>

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::Expr;
using artifact::Signature;

// Guards such as `height % 32 == 0` hold within this many steps from the smallest sizes.
constexpr int kSearchSteps = 256;

bool has_one_shape(const Signature& signature) {
  const auto varies = [&](const Expr& size) {
    return size.any_symbol([&](artifact::SymbolId id) {
      return signature.symbols[id].min < signature.symbols[id].max;
    });
  };
  return std::ranges::none_of(signature.inputs, [&](const artifact::Input& input) {
    const auto* type = std::get_if<artifact::TensorType>(&input.expected);
    if (type) return std::ranges::any_of(type->shape, varies);
    const auto* integer = std::get<Argument>(input.expected).as<Expr>();
    return integer && varies(*integer);
  });
}

}  // namespace

CallShape shape_at(const Signature& signature, std::span<const int64_t> symbols) {
  CallShape shape;
  for (const artifact::Input& input : signature.inputs) {
    if (const auto* type = std::get_if<artifact::TensorType>(&input.expected)) {
      artifact::GivenTensor tensor{.dtype = type->dtype};
      for (const Expr& size : type->shape) tensor.sizes.push_back(size.evaluate(symbols));
      shape.emplace_back(std::move(tensor));
    } else {
      const auto& scalar = std::get<Argument>(input.expected);
      const auto* expr = scalar.as<Expr>();
      shape.emplace_back(expr ? Argument{Expr(expr->evaluate(symbols))} : scalar);
    }
  }
  return shape;
}

bool admits(const Signature& signature, std::span<const int64_t> symbols) {
  return std::ranges::all_of(signature.guards,
                             [&](const Expr& guard) { return guard.evaluate(symbols) != 0; });
}

std::vector<int64_t> smallest_sizes(const Signature& signature) {
  std::vector<int64_t> values;
  for (const artifact::Symbol& symbol : signature.symbols) {
    values.push_back(std::clamp<int64_t>(1, symbol.min, symbol.max));
  }
  return values;
}

std::vector<WarmShape> shapes_to_warm(const artifact::Bundle& bundle) {
  std::vector<WarmShape> shapes;
  for (const artifact::Variant& variant : bundle.variants) {
    const Signature& signature = variant.signature;
    std::vector<int64_t> values = smallest_sizes(signature);
    for (int step = 0; step < kSearchSteps && !admits(signature, values); ++step) {
      for (size_t i = 0; i < values.size(); ++i) values[i] += values[i] < signature.symbols[i].max;
    }
    if (admits(signature, values)) {
      shapes.push_back({shape_at(signature, values), has_one_shape(signature)});
    }
  }
  return shapes;
}

}  // namespace stoker::client
