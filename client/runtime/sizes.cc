#include "client/runtime/sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "artifact/error.h"

namespace stoker::client {

using artifact::Expr;
using artifact::SymbolId;

SizeId SizeTable::add(const Expr& expr) {
  const auto [entry, is_new] = ids_.try_emplace(expr, static_cast<SizeId>(exprs_.size()));
  if (is_new) {
    exprs_.push_back(expr);
    constants_.push_back(expr.as_constant().value_or(kUnknown));
  }
  return entry->second;
}

std::vector<SizeId> SizeTable::add(const artifact::Shape& shape) {
  std::vector<SizeId> ids;
  ids.reserve(shape.size());
  for (const Expr& size : shape) ids.push_back(add(size));
  return ids;
}

Sizes::Sizes(const SizeTable& table, const artifact::Signature& signature,
             artifact::Selection selection)
    : table_(table),
      signature_(signature),
      selection_(std::move(selection)),
      all_bound_(std::ranges::count(selection_.bound, false) == 0),
      values_(table.constants_) {}

bool Sizes::can_evaluate(const Expr& expr) const {
  return all_bound_ || !expr.any_symbol([&](SymbolId symbol) { return !is_bound(symbol); });
}

int64_t Sizes::evaluate(const Expr& expr) const {
  ensure(can_evaluate(expr), "a size is used before any step has given it a value");
  return expr.evaluate(selection_.symbols);
}

void Sizes::evaluate_ahead() {
  for (size_t id = 0; id < values_.size(); ++id) {
    const Expr& expr = table_.exprs_[id];
    try {
      if (values_[id] == SizeTable::kUnknown && can_evaluate(expr)) values_[id] = evaluate(expr);
    } catch (const Error&) {  // it divides by zero, which matters only if a step asks for it
    }
  }
}

void Sizes::bind(SymbolId symbol, int64_t value) {
  const artifact::Symbol& declared = signature_.symbols[symbol];
  const int64_t min = is_bound(symbol) ? selection_.symbols[symbol] : declared.min;
  const int64_t max = is_bound(symbol) ? selection_.symbols[symbol] : declared.max;
  if (value < min || value > max) {
    throw Error(fmt::format("it gave {} = {}, but the model was built for {}..{}", declared.name,
                            value, min, max));
  }
  selection_.symbols[symbol] = value;
  selection_.bound[symbol] = true;
}

std::string Sizes::describe(const Expr& condition) const {
  std::set<SymbolId> symbols;
  condition.collect_symbols(symbols);
  std::string text = artifact::describe(condition, signature_);
  for (const SymbolId symbol : symbols) {
    text += fmt::format(", {}{} = {}", symbol == *symbols.begin() ? "with " : "",
                        signature_.symbols[symbol].name, selection_.symbols[symbol]);
  }
  return text;
}

}  // namespace stoker::client
