#include "compiler/graph/variables.h"

#include <algorithm>
#include <map>

namespace stoker::compiler {

bool has_variables(const Expr& expr) {
  return expr.any_symbol([](SymbolId id) { return id >= kFirstVariable; });
}

bool has_lookups(const Expr& expr) {
  return expr.any_symbol([](SymbolId id) { return id >= kFirstLookup; });
}

LinearForm linear_form(const Expr& expr) {
  std::map<std::vector<Expr::Atom>, std::vector<Expr::Term>> factors_by_part;
  for (const Expr::Term& term : expr.terms()) {
    std::vector<Expr::Atom> part;
    Expr::Term factor{term.coefficient, {}};
    for (const Expr::Atom& atom : term.factors) {
      const bool varies =
          atom.symbol >= kFirstVariable || std::ranges::any_of(atom.operands, has_variables);
      (varies ? part : factor.factors).push_back(atom);
    }
    factors_by_part[std::move(part)].push_back(std::move(factor));
  }
  LinearForm form;
  for (auto& [part, factor] : factors_by_part) {
    if (part.empty()) {
      form.base = Expr::sum(std::move(factor));
    } else {
      form.terms.push_back({Expr::sum(std::move(factor)), Expr::sum({{1, part}})});
    }
  }
  return form;
}

}  // namespace stoker::compiler
