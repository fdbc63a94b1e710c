#include "cli/runner/shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "artifact/error.h"
#include "cli/named_sizes.h"

namespace stoker::cli {
namespace {

using artifact::Argument;
using artifact::Expr;
using artifact::Signature;
using artifact::SymbolId;
using client::admits;
using client::shape_at;
using client::smallest_sizes;
using SymbolValues = std::vector<int64_t>;
using Pins = std::map<SymbolId, int64_t>;

constexpr int kAttempts = 2000;
constexpr int64_t kSmallSpread = 3;
constexpr int64_t kLongOdd = 37;
constexpr int64_t kLongEven = 64;
// Longer shapes with more input elements than this are left out, to keep the simulator quick.
constexpr double kMaxElements = 1 << 20;

std::set<SymbolId> input_symbols(const Signature& signature) {
  std::set<SymbolId> symbols;
  for (const artifact::Input& input : signature.inputs) {
    if (const auto* type = std::get_if<artifact::TensorType>(&input.expected)) {
      for (const Expr& size : type->shape) size.collect_symbols(symbols);
    } else if (const auto* expr = std::get<Argument>(input.expected).as<Expr>()) {
      expr->collect_symbols(symbols);
    }
  }
  return symbols;
}

double element_count(const CallShape& shape) {
  double total = 0;
  for (const artifact::GivenInput& input : shape) {
    const auto* tensor = std::get_if<artifact::GivenTensor>(&input);
    if (!tensor) continue;
    double count = 1;
    for (const int64_t size : tensor->sizes) count *= static_cast<double>(size);
    total += count;
  }
  return total;
}

int64_t nearest(const artifact::Symbol& symbol, int64_t value) {
  return std::clamp(value, symbol.min, symbol.max);
}

SymbolValues small(const Signature& signature, std::mt19937_64& random) {
  SymbolValues values = smallest_sizes(signature);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto step = static_cast<int64_t>(1 + random() % kSmallSpread);
    values[i] = nearest(signature.symbols[i], values[i] + step);
  }
  return values;
}

// Strays ever further upwards from `start` until the guards hold.
std::optional<SymbolValues> search(const Signature& signature, const SymbolValues& start,
                                   const Pins& pins, std::mt19937_64& random) {
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    SymbolValues values = start;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto step = static_cast<int64_t>(random() % (1 + attempt / 8));
      values[i] = nearest(signature.symbols[i], values[i] + step);
    }
    for (const auto& [symbol, value] : pins) values[symbol] = value;
    if (admits(signature, values)) return values;
  }
  return std::nullopt;
}

}  // namespace

std::vector<CallShape> sample_shapes(const artifact::Bundle& bundle, std::mt19937_64& random) {
  std::vector<CallShape> shapes;
  for (const artifact::Variant& variant : bundle.variants) {
    const Signature& signature = variant.signature;
    const std::set<SymbolId> symbols = input_symbols(signature);
    std::vector<SymbolValues> starts = {smallest_sizes(signature)};
    if (!symbols.empty()) {
      starts.push_back(small(signature, random));
      const SymbolId widest = std::ranges::max(
          symbols, {}, [&](SymbolId symbol) { return signature.symbols[symbol].max; });
      for (const int64_t size : {kLongOdd, kLongEven}) {
        SymbolValues values = small(signature, random);
        values[widest] = nearest(signature.symbols[widest], size);
        if (element_count(shape_at(signature, values)) <= kMaxElements) starts.push_back(values);
      }
    }

    std::set<SymbolValues> seen;
    for (const SymbolValues& start : starts) {
      const std::optional<SymbolValues> values = search(signature, start, {}, random);
      if (!values) continue;
      SymbolValues visible;
      for (const SymbolId symbol : symbols) visible.push_back((*values)[symbol]);
      if (seen.insert(visible).second) shapes.push_back(shape_at(signature, *values));
    }
    if (seen.empty())
      throw Error("found no sizes that the guards admit. Give --shape or --inputs.");
  }
  return shapes;
}

CallShape parse_shape(std::string_view text, const artifact::Bundle& bundle,
                      std::mt19937_64& random) {
  const NamedSizes sizes = parse_named_sizes("--shape", text);
  std::set<std::string> known;
  for (const artifact::Variant& variant : bundle.variants) {
    const Signature& signature = variant.signature;
    Pins pins;
    std::set<std::string> pinned;
    for (const SymbolId symbol : input_symbols(signature)) {
      const std::string& name = *known.insert(signature.symbols[symbol].name).first;
      if (!sizes.contains(name)) continue;
      pins[symbol] = sizes.at(name);
      pinned.insert(name);
    }
    if (pinned.size() < sizes.size()) continue;
    SymbolValues start = small(signature, random);
    for (const auto& [symbol, value] : pins) start[symbol] = value;
    return shape_at(signature, search(signature, start, pins, random).value_or(start));
  }
  throw UsageError(fmt::format("--shape \"{}\" names a dimension that this model lacks. {}", text,
                               known.empty() ? "Its sizes are all fixed."
                                             : fmt::format("It has: {}.", fmt::join(known, ", "))));
}

}  // namespace stoker::cli
