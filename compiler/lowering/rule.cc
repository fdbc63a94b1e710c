#include "compiler/lowering/rule.h"

#include <map>

#include "artifact/error.h"

namespace stoker::compiler {
namespace {

const std::map<std::string_view, Rule>& rules_by_name() {
  static const auto table = [] {
    std::map<std::string_view, Rule> rules;
    for (const Family& family : rule_families()) {
      for (const Rule& rule : family.rules()) {
        for (const std::string_view name : rule.names) {
          ensure(rules.emplace(name, rule).second, "an operator has two rules");
        }
      }
    }
    return rules;
  }();
  return table;
}

}  // namespace

std::span<const Family> rule_families() {
  static constexpr Family kFamilies[] = {
      {"Arithmetic", arithmetic_rules},
      {"Activations", activation_rules},
      {"Reductions", reduction_rules},
      {"Normalisation", normalization_rules},
      {"Pooling", pooling_rules},
      {"Resampling", resampling_rules},
      {"Indexing", indexing_rules},
      {"Joining and moving", movement_rules},
      {"Factories and copies", factory_rules},
      {"Views", view_rules},
  };
  return kFamilies;
}

const Rule* find_rule(std::string_view name, std::string_view overload) {
  const auto& rules = rules_by_name();
  auto found = rules.find(std::string(name) + "." + std::string(overload));
  if (found == rules.end()) found = rules.find(name);
  return found == rules.end() ? nullptr : &found->second;
}

}  // namespace stoker::compiler
