#include "compiler/graph/ranges.h"

#include <algorithm>

#include "artifact/error.h"

namespace stoker::compiler {
namespace {

using Op = Expr::Op;

constexpr int64_t kTypicalSize = 64;

bool is_infinite(int64_t end) { return end == Interval::kLowest || end == Interval::kHighest; }

int64_t saturating_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == 0 || b == 0) return 0;
  if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &result)) return result;
  return (a < 0) == (b < 0) ? Interval::kHighest : Interval::kLowest;
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                   saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)});
  return {low, high};
}

Interval operator+(Interval a, Interval b) {
  const auto add = [](int64_t x, int64_t y, int64_t unbounded) {
    int64_t sum = 0;
    return x == unbounded || y == unbounded || __builtin_add_overflow(x, y, &sum) ? unbounded : sum;
  };
  return {add(a.low, b.low, Interval::kLowest), add(a.high, b.high, Interval::kHighest)};
}

Interval divide(Interval a, Interval divisor) {
  if (divisor.low < 0) return {};
  const auto end = [&](int64_t value, bool by_most) {
    if (is_infinite(value)) return value;
    return Expr::fold(Op::kFloorDiv, value,
                      std::max<int64_t>(by_most ? divisor.high : divisor.low, 1));
  };
  return {end(a.low, a.low >= 0), end(a.high, a.high < 0)};
}

// The float operators are monotonic from zero up, where floats are also ordered as their bits are.
Interval in_floats(Op op, Interval a, Interval b) {
  if (a.low < 0 || b.low < 0) return {};
  try {
    const auto [low, high] =
        std::minmax({Expr::fold(op, a.low, b.low), Expr::fold(op, a.low, b.high),
                     Expr::fold(op, a.high, b.low), Expr::fold(op, a.high, b.high)});
    return {low, high};
  } catch (const Error&) {
    return {0, Interval::kHighest};
  }
}

}  // namespace

Ranges::Ranges(std::span<const artifact::Symbol> symbols) {
  for (const artifact::Symbol& symbol : symbols) add_size({symbol.min, symbol.max});
}

SymbolId Ranges::add_size(Interval interval) {
  sizes_.push_back(interval);
  return static_cast<SymbolId>(sizes_.size() - 1);
}

Ranges Ranges::over(const Shape& shape) const {
  Ranges copy = *this;
  for (size_t n = 0; n < shape.size(); ++n) copy.set_extent(*axis(n).as_symbol(), shape[n]);
  return copy;
}

Interval Ranges::bounds(const Expr::Atom& atom) const {
  if (atom.op == Op::kSymbol) return sizes_.at(atom.symbol);
  const Interval a = size_bounds(atom.operands.front());
  const Interval b = size_bounds(atom.operands.back());
  switch (atom.op) {
    case Op::kFloorDiv:
      return divide(a, b);
    case Op::kMod:
      return b.low < 0 ? Interval{} : Interval{0, (b + Interval{-1, -1}).high};
    case Op::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default:
      return Expr::involves_floats(atom.op) ? in_floats(atom.op, a, b) : Interval{0, 1};
  }
}

Interval Ranges::size_bounds(const Expr& expr) const {
  Interval total{0, 0};
  for (const Expr::Term& term : expr.terms()) {
    Interval value{term.coefficient, term.coefficient};
    for (const Expr::Atom& atom : term.factors) value = value * bounds(atom);
    total = total + value;
  }
  return total;
}

Interval Ranges::bounds(const Expr& expr) const {
  if (!has_variables(expr)) return size_bounds(expr);
  const std::optional<Expr> low = bound(expr, false);
  const std::optional<Expr> high = bound(expr, true);
  return {low ? size_bounds(*low).low : Interval::kLowest,
          high ? size_bounds(*high).high : Interval::kHighest};
}

bool Ranges::proves_size_non_negative(const Expr& expr) const {
  if (size_bounds(expr).low >= 0) return true;
  if (expr.terms().size() < 2 || expr.terms().front().factors.size() < 2) return false;
  // Intervals cannot see that b*s - s >= 0. Counting each factor from its least value can: the
  // polynomial then has no negative coefficient.
  Expr shifted;
  for (const Expr::Term& term : expr.terms()) {
    Expr value = term.coefficient;
    for (const Expr::Atom& atom : term.factors) {
      const int64_t least = bounds(atom).low;
      if (is_infinite(least)) return false;
      value = value * (Expr::from_atom(atom) + least);
    }
    shifted = shifted + value;
  }
  return std::ranges::all_of(shifted.terms(),
                             [](const auto& term) { return term.coefficient > 0; });
}

bool Ranges::proves_non_negative(const Expr& expr) const {
  const std::optional<Expr> least = bound(expr, false);
  return least && proves_size_non_negative(*least);
}

std::optional<Expr> Ranges::bound(const Expr& expr, bool upper) const {
  if (!has_variables(expr)) return expr;
  const LinearForm form = linear_form(expr);
  Expr total = form.base;
  for (const auto& [factor, part] : form.terms) {
    const bool rises = proves_size_non_negative(factor);
    if (!rises && !proves_size_non_negative(-factor)) return std::nullopt;
    Expr value = factor;
    for (const Expr::Atom& atom : part.terms().front().factors) {
      const std::optional<Expr> end = bound(atom, upper == rises);
      if (!end || (!part.as_atom() && !proves_non_negative(Expr::from_atom(atom)))) {
        return std::nullopt;
      }
      value = value * *end;
    }
    total = total + value;
  }
  return total;
}

// Whatever divides a variable is a size, and positive wherever the result is used.
std::optional<Expr> Ranges::bound(const Expr::Atom& atom, bool upper) const {
  if (atom.op == Op::kSymbol) return upper ? extent(atom.symbol) - 1 : 0;
  if (atom.op >= Op::kIsZero) return upper ? 1 : 0;
  const std::optional<Expr> b = bound(atom.operands[1], upper);
  if (!b) return std::nullopt;
  if (atom.op == Op::kMod) return upper ? *b - 1 : 0;
  const std::optional<Expr> a = bound(atom.operands[0], upper);
  if (!a) return std::nullopt;
  if (atom.op == Op::kFloorDiv) {
    if (const std::optional<Expr> count = divide_exactly(*a + 1, *b)) return *count - 1;
  }
  return Expr::apply(atom.op, {*a, *b});
}

int64_t Ranges::typical(const Expr& expr) const {
  return expr
      .rewrite([this](const Expr::Atom& atom) -> std::optional<Expr> {
        if (atom.op == Op::kFloorDiv || atom.op == Op::kMod) {
          if (atom.operands[1] == 0) return 0;
        }
        if (atom.op != Op::kSymbol) return std::nullopt;
        if (atom.symbol >= kFirstVariable) return 0;
        const Interval range = sizes_.at(atom.symbol);
        return std::max(range.low, std::min(kTypicalSize, range.high));
      })
      .constant_term();
}

}  // namespace stoker::compiler
