#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/signature.h"

namespace stoker::compiler {

// Numbers an export's symbols, and tracks which of them have a value at the current step.
class SymbolTable {
 public:
  // `ranges` is keyed by the export's names.
  explicit SymbolTable(std::map<std::string, artifact::Symbol, std::less<>> ranges)
      : ranges_(std::move(ranges)) {}

  artifact::Expr parse(const std::string& text);
  artifact::SymbolId add(artifact::Symbol symbol);

  void bind(artifact::SymbolId id) { bound_.insert(id); }
  size_t bound_count() const { return bound_.size(); }
  std::set<artifact::SymbolId> unbound_in(const artifact::Expr& expr) const;
  // Returns `expr`, or throws `Error` if it cannot be evaluated yet.
  artifact::Expr known(const artifact::Expr& expr) const;
  // The condition that a symbol lies in its range.
  artifact::Expr in_range(artifact::SymbolId id) const;

  std::vector<artifact::Symbol>& symbols() { return symbols_; }

 private:
  std::map<std::string, artifact::Symbol, std::less<>> ranges_;
  std::map<std::string, artifact::SymbolId, std::less<>> ids_;
  std::map<std::string, artifact::Expr> parsed_;
  std::vector<artifact::Symbol> symbols_;
  std::set<artifact::SymbolId> bound_;
};

}  // namespace stoker::compiler
