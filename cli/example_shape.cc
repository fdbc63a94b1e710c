#include "cli/example_shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "artifact/error.h"

namespace stoker::cli {

NamedSizes parse_shape(std::string_view text, const artifact::Bundle& bundle) {
  if (text.empty()) return {};
  std::set<std::string> names;
  for (const artifact::Variant& variant : bundle.variants) {
    for (const artifact::Symbol& symbol : variant.signature.symbols) names.insert(symbol.name);
  }
  NamedSizes asked = parse_named_sizes("--shape", text);
  for (const auto& [name, size] : asked) {
    if (names.contains(name)) continue;
    throw UsageError(fmt::format("--shape names {}, but the model's dynamic sizes are: {}.", name,
                                 names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
  }
  return asked;
}

std::vector<int64_t> example_sizes(const artifact::Signature& signature, const NamedSizes& asked) {
  constexpr int64_t kDefault = 1024;
  std::vector<int64_t> sizes;
  sizes.reserve(signature.symbols.size());
  for (const auto& [name, min, max] : signature.symbols) {
    sizes.push_back(std::max(min, std::min(asked.contains(name) ? asked.at(name) : kDefault, max)));
  }
  return sizes;
}

std::string at_sizes(const artifact::Signature& signature, std::span<const int64_t> sizes) {
  std::string text;
  for (size_t id = 0; id < sizes.size(); ++id) {
    text += fmt::format("{}{}={}, ", id == 0 ? "at " : "", signature.symbols[id].name, sizes[id]);
  }
  return text;
}

std::optional<Traffic> traffic_of(std::span<const artifact::Launch* const> launches,
                                  std::span<const int64_t> sizes) {
  try {
    artifact::Expr moved;
    artifact::Expr least;
    for (const artifact::Launch* launch : launches) {
      moved = moved + launch->bytes_moved.evaluate(sizes);
      least = least + launch->least_bytes.evaluate(sizes);
    }
    return Traffic{.bytes_moved = moved.constant_term(), .least_bytes = least.constant_term()};
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace stoker::cli
