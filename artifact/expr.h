#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace stoker::artifact {

using SymbolId = int;

// An integer expression over symbols: a size, a guard, or an index inside a kernel. It is kept as
// a sum of products in one canonical order, so equal polynomials compare equal. Conditions are
// expressions that give 0 or 1. Immutable, and cheap to copy.
//
// Arithmetic that leaves 64 bits, divides by zero or grows past 20,000 nodes throws `Error`.
class Expr {
 public:
  enum class Op : uint8_t {
    kSymbol,
    kFloorDiv,  // rounds as Python does
    kMod,       // has the divisor's sign, as in Python
    kMin,
    kMax,
    // Python's floats, for sizes such as int(n * 0.7). A float is held as its bits, which only
    // these operators read. They never see a kernel's loop variables.
    kToFloat,
    kFloatAdd,
    kFloatMultiply,
    kFloatDivide,
    kFloatPower,
    kSquareRoot,
    kFloor,
    kCeil,
    kRound,
    // Conditions come last.
    kIsZero,
    kIsNonZero,
    kIsNonNegative,
    kAnd,
    kOr,
  };
  struct Atom;
  struct Term;

  Expr(int64_t value = 0);  // NOLINT(google-explicit-constructor): numbers are expressions
  static Expr symbol(SymbolId id);
  // Folds constants and the identities that hold for all values.
  static Expr apply(Op op, std::vector<Expr> operands);
  static int64_t fold(Op op, int64_t a, int64_t b);
  static bool involves_floats(Op op) { return op >= Op::kToFloat && op <= Op::kRound; }
  static Expr sum(std::vector<Term> terms);
  static Expr from_atom(Atom atom);

  // Highest degree first, so a constant term is the last.
  std::span<const Term> terms() const;
  std::optional<int64_t> as_constant() const;
  std::optional<SymbolId> as_symbol() const;
  const Atom* as_atom() const;
  int64_t constant_term() const;
  int node_count() const { return node_count_; }

  // `values` is indexed by symbol.
  int64_t evaluate(std::span<const int64_t> values) const;
  // Rebuilds the expression from the leaves up. `rule` sees each atom, with its operands already
  // rewritten, and returns its replacement or nothing.
  Expr rewrite(const std::function<std::optional<Expr>(const Atom&)>& rule) const;
  Expr substitute(const std::function<std::optional<Expr>(SymbolId)>& replacement) const;
  Expr substitute(SymbolId id, const Expr& replacement) const;
  bool any_symbol(const std::function<bool(SymbolId)>& predicate) const;
  bool uses(SymbolId id) const;
  void collect_symbols(std::set<SymbolId>& symbols) const;

  // Structural order and equality. For conditions on values, see `less` and `equal`.
  friend std::strong_ordering operator<=>(const Expr& a, const Expr& b);
  friend bool operator==(const Expr& a, const Expr& b) { return (a <=> b) == 0; }

 private:
  // Throws `Error` for a result that is not finite.
  static int64_t fold_floats(Op op, int64_t a, int64_t b);

  std::shared_ptr<const std::vector<Term>> terms_;  // null for zero
  int node_count_ = 0;
};

struct Expr::Atom {
  Op op = Op::kSymbol;
  SymbolId symbol = 0;
  std::vector<Expr> operands;

  std::strong_ordering operator<=>(const Atom&) const = default;
};

struct Expr::Term {
  int64_t coefficient = 1;
  std::vector<Atom> factors;  // sorted; a power repeats its factor

  std::strong_ordering operator<=>(const Term&) const = default;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
inline Expr operator-(const Expr& a) { return a * -1; }
inline Expr operator-(const Expr& a, const Expr& b) { return a + -b; }

// The polynomial q with q * b == a, if there is one.
std::optional<Expr> divide_exactly(const Expr& a, const Expr& b);

inline Expr floor_div(const Expr& a, const Expr& b) {
  return Expr::apply(Expr::Op::kFloorDiv, {a, b});
}
inline Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }
inline Expr mod(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::kMod, {a, b}); }
inline Expr min(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::kMin, {a, b}); }
inline Expr max(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::kMax, {a, b}); }
inline Expr equal(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::kIsZero, {a - b}); }
inline Expr less_equal(const Expr& a, const Expr& b) {
  return Expr::apply(Expr::Op::kIsNonNegative, {b - a});
}
inline Expr less(const Expr& a, const Expr& b) { return less_equal(a + 1, b); }
inline Expr both(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::kAnd, {a, b}); }
inline Expr either(const Expr& a, const Expr& b) { return Expr::apply(Expr::Op::kOr, {a, b}); }
Expr negation(const Expr& condition);

using Shape = std::vector<Expr>;

Expr product(std::span<const Expr> factors);
Shape contiguous_strides(std::span<const Expr> shape);

}  // namespace stoker::artifact
