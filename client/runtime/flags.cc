#include "client/runtime/flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifact/guards.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

constexpr std::string_view kAttributePrefix = "self.";

}  // namespace

Flags::Flags(const artifact::Bundle& bundle)
    : advice_(fmt::format("Add it to flags in {} and rebuild.",
                          bundle.target.empty() ? "the model's rule" : bundle.target)) {
  const std::vector<artifact::Input>& inputs = bundle.variants.front().signature.inputs;
  for (size_t input = 0; input < inputs.size(); ++input) {
    Flag& flag = flags_.emplace_back();
    for (const artifact::Variant& variant : bundle.variants) {
      const auto* scalar =
          std::get_if<artifact::Argument>(&variant.signature.inputs.at(input).expected);
      std::optional<Value> value = scalar ? constant_value(*scalar) : std::nullopt;
      if (!value) {
        flag.values.clear();
        break;
      }
      std::string text = describe(*scalar, variant.signature);
      if (std::ranges::count(flag.texts, text) > 0) continue;
      flag.texts.push_back(std::move(text));
      flag.values.push_back(*std::move(value));
    }
    if (flag.values.empty()) {
      flags_.pop_back();
      continue;
    }
    flag.input = input;
    flag.is_attribute = inputs[input].name.starts_with(kAttributePrefix);
    flag.name = inputs[input].name.substr(flag.is_attribute ? kAttributePrefix.size() : 0);
    if (flag.is_attribute || flag.values.size() == 1) flag.chosen = 0;
    attribute_count_ += flag.is_attribute ? 1 : 0;
  }
}

std::map<std::string, Value> Flags::attributes() const {
  std::map<std::string, Value> values;
  for (const Flag& flag : flags_) {
    if (flag.is_attribute) values[flag.name] = flag.values[flag.chosen];
  }
  return values;
}

std::vector<Value> Flags::with_attributes(std::span<const Value> arguments) const {
  std::vector<Value> inputs(arguments.begin(), arguments.end());
  for (const Flag& flag : flags_) {
    if (flag.is_attribute) inputs.push_back(flag.values[flag.chosen]);
  }
  return inputs;
}

std::optional<Value> Flags::value_of(size_t input) const {
  const auto flag = std::ranges::find(flags_, input, &Flag::input);
  if (flag == flags_.end() || flag->chosen < 0) return std::nullopt;
  return flag->values[flag->chosen];
}

void Flags::set_attribute(std::string_view name, const Value& value) {
  Flag& flag = find(name, /*attributes_only=*/true);
  choose(flag, std::holds_alternative<at::Tensor>(value)
                   ? "a tensor"
                   : describe(std::get<artifact::Argument>(to_given(value)), {}));
}

void Flags::assign(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    throw UsageError(fmt::format("\"{}\" sets no flag. Write one like use_det=True.", assignment));
  }
  Flag& flag = find(assignment.substr(0, equals), /*attributes_only=*/false);
  const std::string text(assignment.substr(equals + 1));
  const std::string quoted = fmt::format("{:?}", text);
  const bool is_string =
      std::ranges::count(flag.texts, text) == 0 && std::ranges::count(flag.texts, quoted) > 0;
  choose(flag, is_string ? quoted : text);
}

Flags::Flag& Flags::find(std::string_view name, bool attributes_only) {
  std::vector<std::string_view> names;
  for (Flag& flag : flags_) {
    if (attributes_only && !flag.is_attribute) continue;
    if (flag.name == name) return flag;
    names.push_back(flag.name);
  }
  throw GuardError(fmt::format("{} is no flag of this model, which has {}.\n{}", name,
                               names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")),
                               advice_));
}

void Flags::choose(Flag& flag, const std::string& text) const {
  const auto found = std::ranges::find(flag.texts, text);
  if (found == flag.texts.end()) {
    throw GuardError(fmt::format("{} is {}, but this model was built for {}.\n{}", flag.name, text,
                                 fmt::join(flag.texts, " or "), advice_));
  }
  flag.chosen = static_cast<int>(found - flag.texts.begin());
}

}  // namespace stoker::client
