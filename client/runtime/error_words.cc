#include "client/runtime/error_words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "artifact/error.h"

namespace stoker::client {
namespace {

std::string_view describe_fault(unsigned word) {
  switch (static_cast<artifact::KernelFault>(word)) {
    case artifact::KernelFault::kIndexOutOfRange:
      return "an index was out of range";
    case artifact::KernelFault::kDivisionByZero:
      return "an integer was divided by zero";
  }
  return "a kernel reported a fault";
}

std::string describe_nodes(const artifact::Variant& variant,
                           std::span<const artifact::NodeId> nodes) {
  std::vector<std::string> parts;
  for (const artifact::NodeId node : nodes) {
    if (std::cmp_greater_equal(node, variant.origins.size())) continue;
    const auto& [op, location] = variant.origins[node];
    std::string part = location.empty() ? op : fmt::format("{} at {}", op, location);
    if (std::ranges::count(parts, part) == 0) parts.push_back(std::move(part));
  }
  return parts.empty() ? "a step of the plan" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

std::string describe_step(const artifact::Variant& variant, const artifact::Step& step) {
  return std::visit(
      [&](const auto& alternative) {
        if constexpr (requires { alternative.nodes; }) {
          return describe_nodes(variant, alternative.nodes);
        } else {
          return describe_nodes(variant, {&alternative.node, 1});
        }
      },
      step);
}

bool has_error_word(const artifact::Launch& launch) {
  return std::ranges::any_of(launch.choices, [](const artifact::KernelChoice& choice) {
    return std::ranges::any_of(choice.arguments, [](const artifact::KernelArgument& argument) {
      return std::holds_alternative<artifact::ErrorWordArgument>(argument);
    });
  });
}

size_t ErrorWords::count_in(const artifact::Bundle& bundle) {
  size_t count = 1;
  for (const artifact::Variant& variant : bundle.variants) {
    for_each_step(variant.plan, [&](const artifact::Step& step) {
      const auto* launch = std::get_if<artifact::Launch>(&step);
      if (launch && has_error_word(*launch)) ++count;
    });
  }
  return count;
}

unsigned* ErrorWords::claim(std::string operators) {
  operators_.push_back(std::move(operators));
  return &claimed().back();
}

bool ErrorWords::any_set() const {
  return std::ranges::any_of(claimed(), [](unsigned& word) {
    return std::atomic_ref(word).load(std::memory_order_relaxed) != 0;
  });
}

void ErrorWords::raise() {
  std::string first;  // later faults may only follow from it
  for (size_t i = 0; i < operators_.size(); ++i) {
    const unsigned word = std::atomic_ref(claimed()[i]).exchange(0, std::memory_order_relaxed);
    if (word != 0 && first.empty()) {
      first = fmt::format("{} in {}.\nCheck the inputs of that call, and discard its results.",
                          describe_fault(word), operators_[i]);
    }
  }
  if (!first.empty()) throw Error(first);
}

}  // namespace stoker::client
