#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "artifact/expr.h"
#include "artifact/guards.h"

namespace stoker::client {

using SizeId = int;

// The distinct expressions of a plan. Layers repeat, so a few dozen serve thousands of uses.
class SizeTable {
 public:
  SizeId add(const artifact::Expr& expr);
  std::vector<SizeId> add(const artifact::Shape& shape);

 private:
  friend class Sizes;
  static constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

  std::map<artifact::Expr, SizeId> ids_;
  std::vector<artifact::Expr> exprs_;
  std::vector<int64_t> constants_;  // or `kUnknown`
};

// The symbols' values during one call. An expression of the table is evaluated at most once, when
// it is first needed: it may depend on a step's result, or be undefined unless a guard holds.
class Sizes {
 public:
  Sizes(const SizeTable& table, const artifact::Signature& signature,
        artifact::Selection selection);

  int64_t operator[](SizeId id) {
    if (values_[id] == SizeTable::kUnknown) values_[id] = evaluate(table_.exprs_[id]);
    return values_[id];
  }
  int64_t evaluate(const artifact::Expr& expr) const;
  bool can_evaluate(const artifact::Expr& expr) const;

  // Evaluates all that the inputs alone decide, so that copies of this need not.
  void evaluate_ahead();
  // Nothing for an expression that has not been evaluated.
  std::optional<int64_t> known(SizeId id) const {
    return values_[id] == SizeTable::kUnknown ? std::nullopt : std::optional(values_[id]);
  }

  bool knows(std::span<const SizeId> ids) const {
    return std::ranges::all_of(ids, [&](SizeId id) { return known(id).has_value(); });
  }

  const artifact::Selection& selection() const { return selection_; }
  bool is_bound(artifact::SymbolId symbol) const { return selection_.bound[symbol]; }
  // Throws `Error` for a value outside the symbol's range, on which kernels may rely.
  void bind(artifact::SymbolId symbol, int64_t value);

  // "n > 0, with n = 0"
  std::string describe(const artifact::Expr& condition) const;

 private:
  const SizeTable& table_;
  const artifact::Signature& signature_;
  artifact::Selection selection_;
  bool all_bound_;  // by the inputs alone
  std::vector<int64_t> values_;
};

}  // namespace stoker::client
