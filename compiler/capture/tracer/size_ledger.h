#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "artifact/expr.h"
#include "compiler/capture/tracer/call_stack.h"

namespace stoker::compiler {

// A value for each symbol.
using Point = std::vector<int64_t>;

// Why a run proves nothing about other sizes.
struct Leak {
  std::string how;
  CallStack stack;
};

// All that one run of a function has learnt of its symbolic sizes. If none leaked, the function
// makes the same calls wherever the guards hold.
class SizeLedger {
 public:
  explicit SizeLedger(Point point) : point_(std::move(point)) {}

  int64_t value_of(const artifact::Expr& size) const { return size.evaluate(point_); }

  // Answers for this run, and keeps the answer as a guard.
  bool decide(const artifact::Expr& condition);
  // For two sizes that are equal in this run, and must be for an operator to work.
  void tie(const artifact::Expr& a, const artifact::Expr& b);
  // Strides, and so what aliases what, follow other rules at the sizes 0 and 1.
  void decide_if_degenerate(const artifact::Shape& shape);

  // Hands out a size as a plain integer. `how` names the call that asked.
  int64_t leak(const artifact::Expr& size, const std::string& how);
  // For what depends on the sizes in a way that we cannot follow.
  void lose_track(const std::string& how);
  // Guesses which of these integers are sizes that leaked.
  void recognize(artifact::Shape& sizes) const;

  bool has_symbols() const { return !point_.empty(); }
  const std::set<artifact::Expr>& guards() const { return guards_; }
  const std::optional<Leak>& first_leak() const { return first_leak_; }
  // Whether the recorded sizes make sense for few other values of the symbols, or none.
  bool is_narrow() const { return is_narrow_; }

 private:
  Point point_;
  std::set<artifact::Expr> guards_;
  std::set<artifact::Expr> leaked_;
  std::optional<Leak> first_leak_;
  bool is_narrow_ = false;
};

}  // namespace stoker::compiler
