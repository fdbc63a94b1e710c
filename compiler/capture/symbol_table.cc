#include "compiler/capture/symbol_table.h"

#include "artifact/error.h"
#include "artifact/expr_text.h"

namespace stoker::compiler {

using artifact::Expr;
using artifact::SymbolId;

namespace {

constexpr size_t kMaxSymbols = 10'000;
using Limits = std::numeric_limits<int64_t>;

}  // namespace

Expr SymbolTable::parse(const std::string& text) {
  if (const auto found = parsed_.find(text); found != parsed_.end()) return found->second;
  return parsed_[text] = artifact::parse_expr(text, [this](std::string_view name) {
           auto found = ids_.find(name);
           if (found == ids_.end()) {
             // Export calls the sizes of inputs s0, s1, ..., and what it reads from tensors u0, u1,
             // ...
             if (!name.starts_with('s') && !name.starts_with('u')) {
               throw Error(
                   "it depends on a float that is read from a tensor. Round the tensor, and call "
                   ".long().item().");
             }
             const auto range = ranges_.find(name);
             const artifact::Symbol unlimited{std::string(name),
                                              name.starts_with('s') ? 0 : Limits::min()};
             found =
                 ids_.emplace(name, add(range != ranges_.end() ? range->second : unlimited)).first;
           }
           return Expr::symbol(found->second);
         });
}

SymbolId SymbolTable::add(artifact::Symbol symbol) {
  if (symbols_.size() == kMaxSymbols) throw Error("it has more than 10,000 symbolic sizes");
  if (symbol.min > symbol.max) throw Error("the range of " + symbol.name + " is empty");
  symbols_.push_back(std::move(symbol));
  return static_cast<SymbolId>(symbols_.size() - 1);
}

std::set<SymbolId> SymbolTable::unbound_in(const Expr& expr) const {
  std::set<SymbolId> ids;
  expr.collect_symbols(ids);
  std::erase_if(ids, [this](SymbolId id) { return bound_.contains(id); });
  return ids;
}

Expr SymbolTable::known(const Expr& expr) const {
  if (const std::set<SymbolId> missing = unbound_in(expr); !missing.empty()) {
    throw Error("the size " + symbols_[*missing.begin()].name +
                " follows neither from an input's shape nor from an operator's result");
  }
  return expr;
}

Expr SymbolTable::in_range(SymbolId id) const {
  const artifact::Symbol& symbol = symbols_[id];
  // Export gives an unlimited integer a range that is just inside that of int64_t.
  constexpr int64_t kUnlimited = Limits::max() / 2;
  return both(symbol.min < -kUnlimited ? 1 : less_equal(symbol.min, Expr::symbol(id)),
              symbol.max > kUnlimited ? 1 : less_equal(Expr::symbol(id), symbol.max));
}

}  // namespace stoker::compiler
