#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "artifact/signature.h"
#include "compiler/graph/variables.h"

namespace stoker::compiler {

// Both ends are included. Those of int64_t stand for "no bound".
struct Interval {
  static constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

  int64_t low = kLowest;
  int64_t high = kHighest;
};

// What is known of the symbols' values, and what follows from that. Proofs are sound but not
// complete: `false` means "not shown".
class Ranges {
 public:
  explicit Ranges(std::span<const artifact::Symbol> symbols);

  SymbolId add_size(Interval interval);
  void set_extent(SymbolId variable, const Expr& extent) { extents_[variable] = extent; }
  const Expr& extent(SymbolId variable) const { return extents_.at(variable); }
  // A copy in which `axis(n)` runs over `shape[n]`.
  Ranges over(const Shape& shape) const;

  Interval bounds(const Expr& expr) const;
  bool proves_non_negative(const Expr& expr) const;
  // At least as great as `expr` for all values of the variables, and free of them.
  std::optional<Expr> upper_bound(const Expr& expr) const { return bound(expr, true); }

  // For heuristics alone: the value at some plausible sizes, with the variables at 0.
  int64_t typical(const Expr& expr) const;

 private:
  Interval bounds(const Expr::Atom& atom) const;
  Interval size_bounds(const Expr& expr) const;
  bool proves_size_non_negative(const Expr& expr) const;
  std::optional<Expr> bound(const Expr& expr, bool upper) const;
  std::optional<Expr> bound(const Expr::Atom& atom, bool upper) const;

  std::vector<Interval> sizes_;
  std::map<SymbolId, Expr> extents_;
};

}  // namespace stoker::compiler
