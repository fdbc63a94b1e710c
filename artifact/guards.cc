#include "artifact/guards.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "artifact/error.h"
#include "artifact/expr_text.h"
#include "artifact/overloaded.h"
#include "artifact/validate.h"

namespace stoker::artifact {
namespace {

// Why a variant turns a call down. Worded only if no other variant takes it.
using Refusal = std::function<std::string()>;

// A number in the call, and the expression that it must equal.
struct Observation {
  const Expr* expected;
  int64_t value;
  const Input* input;
  std::optional<size_t> axis;
};

class Matcher {
 public:
  Matcher(const Bundle& bundle, const Signature& signature)
      : target_(bundle.target), signature_(signature) {
    selection_.symbols.resize(signature.symbols.size());
    selection_.bound.resize(signature.symbols.size());
    sources_.resize(signature.symbols.size());
  }

  // The refusal refers to this object and to `given`.
  Refusal match(std::span<const GivenInput> given) {
    if (given.size() != signature_.inputs.size()) {
      return [this, given] {
        std::vector<std::string> names;
        for (const Input& input : signature_.inputs) names.push_back(input.name);
        return fmt::format("{} inputs were given, but this model takes {} ({}).", given.size(),
                           names.size(), fmt::join(names, ", "));
      };
    }
    for (size_t i = 0; i < given.size(); ++i) {
      if (!observe(signature_.inputs[i], given[i])) {
        return [this, given, i] { return wrong_type(signature_.inputs[i], given[i]); };
      }
    }
    // Plain symbols first, so that a message blames the input that has the symbol's own name.
    for (const Observation& seen : observations_) {
      if (seen.expected->as_symbol()) solve(seen);
    }
    for (const Observation& seen : observations_) solve(seen);
    for (size_t id = 0; id < sources_.size(); ++id) {
      const Symbol& symbol = signature_.symbols[id];
      const int64_t value = selection_.symbols[id];
      if (sources_[id] && (value < symbol.min || value > symbol.max)) {
        return [this, id] { return out_of_range(id); };
      }
    }
    for (const Observation& seen : observations_) {
      if (value_of(*seen.expected) != seen.value) {
        return [this, &seen] { return wrong_size(seen); };
      }
    }
    for (const Expr& guard : signature_.guards) {
      if (value_of(guard).value_or(0) == 0) {
        return [this, &guard] {
          return fmt::format(
              "this model was built for {}, but {}.\nThe captured program is only "
              "valid there: capture the model for these sizes as well.",
              describe(guard, signature_), values_of(guard));
        };
      }
    }
    return nullptr;
  }

  Selection take_selection() { return std::move(selection_); }

 private:
  bool observe(const Input& input, const GivenInput& given) {
    if (const auto* type = std::get_if<TensorType>(&input.expected)) {
      const auto* tensor = std::get_if<GivenTensor>(&given);
      if (!tensor || tensor->dtype != type->dtype || tensor->sizes.size() != type->shape.size()) {
        return false;
      }
      for (size_t axis = 0; axis < type->shape.size(); ++axis) {
        observations_.push_back({&type->shape[axis], tensor->sizes[axis], &input, axis});
      }
      return true;
    }
    const auto& expected = std::get<Argument>(input.expected);
    const auto* scalar = std::get_if<Argument>(&given);
    if (!scalar) return false;
    if (expected.as<Expr>() && scalar->as<Expr>()) {
      observations_.push_back(
          {expected.as<Expr>(), scalar->as<Expr>()->constant_term(), &input, std::nullopt});
      return true;
    }
    if (expected.as<double>() && scalar->as<double>()) {
      const double a = *expected.as<double>();
      const double b = *scalar->as<double>();
      return (std::isnan(a) && std::isnan(b)) || (a == b && std::signbit(a) == std::signbit(b));
    }
    return expected == *scalar;
  }

  void solve(const Observation& seen) {
    const std::optional<SymbolId> id = symbol_fixed_by(*seen.expected);
    if (!id || sources_[*id]) return;
    // A value that is cut off by the division or by the cast does not give the size back.
    const __int128 scaled = __int128{seen.value} - seen.expected->constant_term();
    selection_.symbols[*id] =
        static_cast<int64_t>(scaled / seen.expected->terms().front().coefficient);
    selection_.bound[*id] = true;
    sources_[*id] = &seen;
  }

  // Nothing for a division by zero or an overflow, which refuses the call like any other mismatch.
  std::optional<int64_t> value_of(const Expr& expr) const {
    try {
      return expr.evaluate(selection_.symbols);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::string state(const Observation& seen) const {
    const std::string label =
        seen.expected->as_constant() ? "" : " (" + describe(*seen.expected, signature_) + ")";
    if (!seen.axis) return fmt::format("{} is {}", seen.input->name, seen.value);
    return fmt::format("{} has {} in dimension {}{}", seen.input->name, seen.value, *seen.axis,
                       label);
  }

  std::string values_of(const Expr& expr) const {
    std::set<SymbolId> ids;
    expr.collect_symbols(ids);
    std::vector<std::string> parts;
    for (const SymbolId id : ids) {
      if (sources_[id]) parts.push_back(state(*sources_[id]));
    }
    return fmt::format("{}", fmt::join(parts, " and "));
  }

  std::string wrong_type(const Input& input, const GivenInput& given) const {
    const std::string expected =
        std::visit([&](const auto& value) { return describe(value, signature_); }, input.expected);
    const auto* tensor = std::get_if<GivenTensor>(&given);
    const std::string actual =
        tensor ? fmt::format("{}[{}]", name_of(tensor->dtype), fmt::join(tensor->sizes, ", "))
               : describe(std::get<Argument>(given), signature_);
    return fmt::format("{} is {}, but this model was built for {}.", input.name, actual, expected);
  }

  std::string out_of_range(size_t id) const {
    const Symbol& symbol = signature_.symbols[id];
    const std::string range = symbol.max == std::numeric_limits<int64_t>::max()
                                  ? fmt::format("{} or more", symbol.min)
                                  : fmt::format("{}..{}", symbol.min, symbol.max);
    const std::string subject = sources_[id]->expected->as_symbol() ? "" : symbol.name + " in ";
    const std::string advice =
        target_.empty()
            ? "Export the model with a wider range for that dimension, and compile again."
            : fmt::format("Widen dims[\"{}\"] in {} and rebuild.", symbol.name, target_);
    return fmt::format("{}, but this model was built for {}{}.\n{}", state(*sources_[id]), subject,
                       range, advice);
  }

  std::string wrong_size(const Observation& seen) const {
    if (const std::optional<int64_t> size = seen.expected->as_constant()) {
      return fmt::format("{}, but this model was built for {}.", state(seen), *size);
    }
    const std::string others = values_of(*seen.expected);
    if (others == state(seen)) return others + ", which no whole number gives.";
    return fmt::format("{}, but {}.", state(seen), others);
  }

  const std::string& target_;
  const Signature& signature_;
  std::vector<Observation> observations_;
  std::vector<const Observation*> sources_;  // by symbol
  Selection selection_;
};

// How many of the scalars that `signature` fixes have another value in the call.
int wrong_scalars(const Signature& signature, std::span<const GivenInput> given) {
  int count = 0;
  for (size_t i = 0; i < std::min(given.size(), signature.inputs.size()); ++i) {
    const auto* expected = std::get_if<Argument>(&signature.inputs[i].expected);
    const auto* scalar = std::get_if<Argument>(&given[i]);
    if (!expected || !scalar) continue;
    const bool varies = expected->as<Expr>() && !expected->as<Expr>()->as_constant();
    if (!varies && *expected != *scalar) ++count;
  }
  return count;
}

}  // namespace

Selection select_variant(const Bundle& bundle, std::string_view model_name,
                         std::span<const GivenInput> inputs) {
  for (size_t index = 0; index < bundle.variants.size(); ++index) {
    Matcher matcher(bundle, bundle.variants[index].signature);
    if (matcher.match(inputs)) continue;
    Selection selection = matcher.take_selection();
    selection.variant = index;
    return selection;
  }
  // Of the general variants for the call's flags, the first has the ranges that the user declared.
  const auto closest = std::ranges::min_element(bundle.variants, {}, [&](const Variant& variant) {
    return std::pair(variant.specialized, wrong_scalars(variant.signature, inputs));
  });
  ensure(closest != bundle.variants.end() && !closest->specialized,
         "a bundle has no general variant");
  Matcher matcher(bundle, closest->signature);
  throw GuardError(fmt::format("{}: {}", model_name, matcher.match(inputs)()));
}

std::string describe(const Expr& expr, const Signature& signature) {
  return to_string(expr, [&](SymbolId id) { return signature.symbols.at(id).name; });
}

std::string describe(const TensorType& type, const Signature& signature) {
  std::vector<std::string> sizes;
  for (const Expr& size : type.shape) sizes.push_back(describe(size, signature));
  return fmt::format("{}[{}]", name_of(type.dtype), fmt::join(sizes, ", "));
}

std::string describe(const Argument& scalar, const Signature& signature) {
  return std::visit(
      Overloaded{
          [](const Condition& flag) -> std::string { return flag.value == 0 ? "False" : "True"; },
          [&](const Expr& integer) { return describe(integer, signature); },
          [](double number) { return fmt::format("{:#}", number); },
          [](const std::string& text) { return fmt::format("{:?}", text); },
          [&](const auto&) -> std::string { return scalar.is_none() ? "None" : "not a scalar"; },
      },
      scalar.value);
}

}  // namespace stoker::artifact
