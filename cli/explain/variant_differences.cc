#include "cli/explain/variant_differences.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "artifact/validate.h"
#include "cli/explain/graph_differences.h"
#include "cli/kernel_uses.h"
#include "cli/plan_summary.h"

namespace stoker::cli {
namespace {

using artifact::Input;
using artifact::Signature;
using artifact::SymbolId;
using artifact::Variant;

const Input* input_named(const Signature& signature, const std::string& name) {
  const auto found = std::ranges::find(signature.inputs, name, &Input::name);
  return found == signature.inputs.end() ? nullptr : &*found;
}

// Reports an input that was renamed, and gives it the new name, so that nothing else does.
void adopt_input_names(Signature& before, const Signature& after, Differences& differences) {
  for (size_t i = 0; i < before.inputs.size(); ++i) {
    std::string& name = before.inputs[i].name;
    if (input_named(after, name)) continue;
    if (name.empty()) name = fmt::format("#{}", i);
    if (i >= after.inputs.size() || input_named(before, after.inputs[i].name)) continue;
    add(differences,
        {"signature", "", fmt::format("input {} is now called {}", name, after.inputs[i].name)});
    name = after.inputs[i].name;
  }
}

artifact::Shape sizes_in(const Input& input) {
  if (const auto* type = std::get_if<artifact::TensorType>(&input.expected)) return type->shape;
  const auto* integer = std::get<artifact::Argument>(input.expected).as<artifact::Expr>();
  return integer ? artifact::Shape{*integer} : artifact::Shape{};
}

// Those that get their values while the model runs.
std::vector<SymbolId> later_symbols(const Signature& signature) {
  std::set<SymbolId> given;
  for (const Input& input : signature.inputs) {
    for (const artifact::Expr& size : sizes_in(input)) size.collect_symbols(given);
  }
  std::vector<SymbolId> later;
  for (SymbolId id = 0; id < std::ssize(signature.symbols); ++id) {
    if (!given.contains(id)) later.push_back(id);
  }
  return later;
}

// No key covers a size's name, so sizes correspond by where they stand in the inputs.
void adopt_size_names(Signature& before, const Signature& after) {
  std::map<SymbolId, SymbolId> partners;
  std::set<SymbolId> taken;
  const auto pair = [&](std::optional<SymbolId> was, std::optional<SymbolId> is) {
    if (was && is && !partners.contains(*was) && taken.insert(*is).second) partners[*was] = *is;
  };
  for (const Input& input : before.inputs) {
    const Input* const other = input_named(after, input.name);
    const artifact::Shape was = sizes_in(input);
    const artifact::Shape is = other ? sizes_in(*other) : artifact::Shape{};
    for (size_t axis = 0; axis < std::min(was.size(), is.size()); ++axis) {
      pair(artifact::symbol_fixed_by(was[axis]), artifact::symbol_fixed_by(is[axis]));
    }
  }
  const std::vector<SymbolId> was = later_symbols(before);
  const std::vector<SymbolId> is = later_symbols(after);
  for (size_t i = 0; i < std::min(was.size(), is.size()); ++i) pair(was[i], is[i]);

  for (SymbolId id = 0; id < std::ssize(before.symbols); ++id) {
    std::string& name = before.symbols[id].name;
    if (partners.contains(id)) {
      name = after.symbols.at(partners.at(id)).name;
    } else if (name.empty() || std::ranges::count(after.symbols, name, &artifact::Symbol::name)) {
      name = fmt::format("size#{}", id);
    }
  }
}

// The input or the size that a guard starts with.
std::string_view subject_of(std::string_view guard) {
  const std::string_view word = guard.substr(0, guard.find(' '));
  return word.ends_with(':') ? word.substr(0, word.size() - 1) : word;
}

void compare_guards(const Signature& before, const Signature& after, Differences& differences) {
  std::vector<std::string> removed = describe_guards(before);
  std::vector<std::string> added;
  for (const std::string& guard : describe_guards(after)) {
    if (std::erase(removed, guard) == 0) added.push_back(guard);
  }
  for (const std::string& guard : added) {
    const auto was = std::ranges::find(removed, subject_of(guard), subject_of);
    add(differences, {"guard", "", change(was == removed.end() ? "" : *was, guard)});
    if (was != removed.end()) removed.erase(was);
  }
  for (const std::string& guard : removed) add(differences, {"guard", "", change(guard, "")});
}

// What the graph hash covers beyond the guards and the operators. A change to those nearly always
// changes some of this, so it is worth telling only when they are the same.
Difference subtler_difference(const Variant& before, const Variant& after) {
  const Signature& was = before.signature;
  const Signature& is = after.signature;
  if (was.parameter_names != is.parameter_names || was.input_structure != is.input_structure) {
    return {"signature", "", "the arguments are passed or nested differently"};
  }
  if (was.output_structure != is.output_structure) {
    return {"signature", "", "the results are named or nested differently"};
  }
  if (was.weights.size() != is.weights.size()) {
    return {"weight", "",
            change(counted(was.weights.size(), "weight"), counted(is.weights.size(), "weight"))};
  }
  if (before.graph.steps == after.graph.steps &&
      !std::ranges::equal(before.graph.buffers, after.graph.buffers, {}, &artifact::Buffer::strides,
                          &artifact::Buffer::strides)) {
    return {"signature", "", "it was exported with other strides"};
  }
  return {"weight", "", "the weights or constants are in another order, or an unused one differs"};
}

}  // namespace

Differences variant_differences(Variant before, const Variant& after) {
  Differences differences;
  adopt_input_names(before.signature, after.signature, differences);
  adopt_size_names(before.signature, after.signature);
  compare_guards(before.signature, after.signature, differences);
  if (before.graph_hash != after.graph_hash) {
    const Differences in_graph = graph_differences(before, after);
    differences.insert(differences.end(), in_graph.begin(), in_graph.end());
    if (differences.empty()) differences.push_back(subtler_difference(before, after));
  } else if (differences.empty() && (before.signature.symbols != after.signature.symbols ||
                                     before.signature.guards != after.signature.guards)) {
    differences.push_back({"guard", "", "another order, or another range for a size set by data"});
  }
  return differences;
}

std::string hot_shape_flag(const Variant& variant) {
  std::vector<std::string> sizes;
  for (const auto& [name, min, max] : variant.signature.symbols) {
    if (min == max) sizes.push_back(fmt::format("{}={}", name, min));
  }
  return fmt::format("--hot-shape {}", fmt::join(sizes, ","));
}

}  // namespace stoker::cli
