#include "compiler/graph/simplify.h"

#include <algorithm>
#include <numeric>

namespace stoker::compiler {
namespace {

using Op = Expr::Op;

int64_t content(const Expr& expr) {
  int64_t common = 0;
  for (const Expr::Term& term : expr.terms()) common = std::gcd(common, term.coefficient);
  return common;
}

const Expr::Atom* match(const Expr& expr, Op op) {
  const Expr::Atom* atom = expr.as_atom();
  return atom && atom->op == op ? atom : nullptr;
}

bool shares_division(const Expr& a, const Expr& b) {
  const std::vector<LinearForm::Term> others = linear_form(b).terms;
  return std::ranges::any_of(linear_form(a).terms, [&](const LinearForm::Term& term) {
    return !term.part.as_symbol() &&
           std::ranges::count(others, term.part, &LinearForm::Term::part) > 0;
  });
}

class Simplifier {
 public:
  explicit Simplifier(const Ranges& ranges) : ranges_(ranges) {}

  Expr run(const Expr& expr) const {
    return join_digits(expr.rewrite([this](const Expr::Atom& atom) { return rewrite(atom); }));
  }

 private:
  bool at_most(const Expr& a, const Expr& b) const { return ranges_.proves_non_negative(b - a); }

  std::optional<Expr> rewrite(const Expr::Atom& atom) const {
    if (atom.op == Op::kSymbol) {
      if (atom.symbol >= kFirstVariable) {
        return ranges_.extent(atom.symbol) == 1 ? std::optional<Expr>(0) : std::nullopt;
      }
      const Interval range = ranges_.bounds(Expr::symbol(atom.symbol));
      return range.low == range.high ? std::optional<Expr>(range.low) : std::nullopt;
    }
    const Expr a = join_digits(atom.operands.front());
    const Expr& b = atom.operands.back();
    switch (atom.op) {
      case Op::kFloorDiv:
        return divide(a, b);
      case Op::kMod:
        return remainder(a, b);
      case Op::kMin:
      case Op::kMax:
        if (at_most(a, b)) return atom.op == Op::kMin ? a : b;
        if (at_most(b, a)) return atom.op == Op::kMin ? b : a;
        return std::nullopt;
      case Op::kIsZero:
      case Op::kIsNonZero:
        if (at_most(a, -1) || at_most(1, a)) return atom.op == Op::kIsNonZero ? 1 : 0;
        return Expr::apply(atom.op, {a});
      case Op::kIsNonNegative:
        return is_non_negative(a);
      default:
        return std::nullopt;
    }
  }

  // The part of a / divisor that divides evenly.
  static Expr even_part(const Expr& a, const Expr& divisor) {
    const LinearForm form = linear_form(a);
    Expr quotient = divide_exactly(form.base, divisor).value_or(0);
    for (const auto& [factor, part] : form.terms) {
      quotient = quotient + divide_exactly(factor, divisor).value_or(0) * part;
    }
    return quotient;
  }

  // a // divisor, if it can be written without dividing.
  std::optional<Expr> plain_quotient(const Expr& a, const Expr& divisor) const {
    const Expr even = even_part(a, divisor);
    const Expr rest = a - even * divisor;
    Expr carry;
    if (divisor.as_constant() > 0) {
      const int64_t least = ranges_.bounds(rest).low;
      if (least == Interval::kLowest) return std::nullopt;
      carry = floor_div(least, divisor);
    } else if (!at_most(0, rest)) {
      carry = -1;
    }
    if (at_most(carry * divisor, rest) && at_most(rest + 1, (carry + 1) * divisor)) {
      return even + carry;
    }
    return std::nullopt;
  }

  struct Factoring {
    Expr unit;      // divides the divisor
    Expr quotient;  // a // unit
    Expr divisor;   // what is left of it
  };

  // Finds low digits of `a` that cannot reach the divisor, like `lane` in (4*i + lane) // 32.
  std::optional<Factoring> factor_out(const Expr& a, const Expr& divisor) const {
    for (const auto& [factor, part] : linear_form(a).terms) {
      for (const Expr& unit : {factor, Expr(std::gcd(content(factor), content(divisor)))}) {
        if (unit == 1 || !at_most(0, unit)) continue;
        const std::optional<Expr> rest = divide_exactly(divisor, unit);
        if (!rest) continue;
        if (const auto quotient = plain_quotient(a, unit)) return Factoring{unit, *quotient, *rest};
      }
    }
    return std::nullopt;
  }

  Expr divide(const Expr& a, const Expr& divisor) const {
    if (divisor == 0) return 0;  // only the elements of an empty tensor divide by it
    if (!has_variables(a) && !at_most(1, divisor)) return floor_div(a, divisor);
    if (const auto quotient = plain_quotient(a, divisor)) return *quotient;
    if (!has_variables(a)) return floor_div(a, divisor);

    const Expr even = even_part(a, divisor);
    const Expr rest = a - even * divisor;
    if (const auto found = factor_out(rest, divisor)) {
      return even + divide(found->quotient, found->divisor);
    }
    if (const Expr::Atom* inner = match(rest, Op::kFloorDiv)) {
      return even + divide(inner->operands[0], inner->operands[1] * divisor);
    }
    if (const Expr::Atom* inner = match(rest, Op::kMod)) {
      if (const auto digits = divide_exactly(inner->operands[1], divisor)) {
        return even + remainder(divide(inner->operands[0], divisor), *digits);
      }
    }
    return even + floor_div(rest, divisor);
  }

  Expr remainder(const Expr& a, const Expr& divisor) const {
    if (divisor == 0) return 0;
    if (!has_variables(a) && !at_most(1, divisor)) return mod(a, divisor);
    if (const auto quotient = plain_quotient(a, divisor)) return a - *quotient * divisor;
    const Expr rest = a - even_part(a, divisor) * divisor;
    if (const auto found = factor_out(rest, divisor)) {
      return rest + (remainder(found->quotient, found->divisor) - found->quotient) * found->unit;
    }
    return mod(rest, divisor);
  }

  Expr is_non_negative(const Expr& a) const {
    if (at_most(0, a)) return 1;
    if (at_most(a, -1)) return 0;
    // a >= 0 exactly when a // unit >= 0, which frees a test like 4*i + lane < 64 of `lane`.
    for (const auto& [factor, part] : linear_form(a).terms) {
      const int64_t unit = content(factor);
      if (unit == 1) continue;
      if (const auto quotient = plain_quotient(a, unit)) return is_non_negative(*quotient);
    }
    return less_equal(0, a);
  }

  // Undoes a split into digits: (x // n) * n + x % n is x, and (x // n % m) * n + x % n is x %
  // (n*m).
  Expr join_digits(const Expr& expr) const {
    if (expr.terms().size() < 2 || !has_variables(expr)) return expr;
    const LinearForm form = linear_form(expr);
    for (const auto& [factor, part] : form.terms) {
      const Expr::Atom* low = match(part, Op::kMod);
      if (!low) continue;
      const Expr& x = low->operands[0];
      const Expr& n = low->operands[1];
      const Expr high = divide(x, n);
      const Expr joined = expr + factor * (x - high * n - part);
      // Unless the high digits cancel whole, the sum would hide that the low ones stay below n.
      if (joined.node_count() < expr.node_count() && !shares_division(joined, high)) {
        return join_digits(joined);
      }
      for (const auto& [other_factor, other] : form.terms) {
        const Expr::Atom* middle = match(other, Op::kMod);
        if (!middle || middle->operands[0] != high || other_factor != factor * n) continue;
        return join_digits(expr +
                           factor * (remainder(x, n * middle->operands[1]) - other * n - part));
      }
    }
    return expr;
  }

  const Ranges& ranges_;
};

}  // namespace

Expr simplify(const Expr& expr, const Ranges& ranges) {
  return expr.as_constant() ? expr : Simplifier(ranges).run(expr);
}

Shape simplify(Shape exprs, const Ranges& ranges) {
  for (Expr& expr : exprs) expr = simplify(expr, ranges);
  return exprs;
}

}  // namespace stoker::compiler
