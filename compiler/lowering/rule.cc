#include "compiler/lowering/rule.h"

#include <map>

#include "artifact/error.h"

namespace stoker::compiler {
namespace {

const std::map<std::string_view, Rule>& rules_by_name() {
  static const auto table = [] {
    std::map<std::string_view, Rule> rules;
    for (const auto family :
         {activation_rules, arithmetic_rules, factory_rules, indexing_rules, movement_rules,
          normalization_rules, pooling_rules, reduction_rules, resampling_rules, view_rules}) {
      for (const Rule& rule : family()) {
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

const Rule* find_rule(std::string_view name, std::string_view overload) {
  const auto& rules = rules_by_name();
  auto found = rules.find(std::string(name) + "." + std::string(overload));
  if (found == rules.end()) found = rules.find(name);
  return found == rules.end() ? nullptr : &found->second;
}

std::vector<std::string_view> lowered_operators() {
  std::vector<std::string_view> names;
  for (const auto& [name, rule] : rules_by_name()) names.push_back(name);
  return names;
}

}  // namespace stoker::compiler
