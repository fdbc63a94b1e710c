// The identities that `Expr` applies to its atoms. All of them hold whatever the symbols' values
// are; those that need ranges are the compiler's.
#include <algorithm>
#include <numeric>

#include "artifact/error.h"
#include "artifact/expr.h"

namespace stoker::artifact {
namespace {

using Op = Expr::Op;
using Term = Expr::Term;

Expr atom(Op op, std::vector<Expr> operands) {
  return Expr::from_atom({op, 0, std::move(operands)});
}

// The greatest number that divides `start` and the coefficient of every term but the constant.
int64_t common_factor(const Expr& expr, int64_t start) {
  for (const Term& term : expr.terms()) {
    if (term.coefficient == std::numeric_limits<int64_t>::min()) return 1;
    if (!term.factors.empty()) start = std::gcd(start, term.coefficient);
  }
  return start;
}

// floor(expr / factor), for a `common_factor`.
Expr scale_down(const Expr& expr, int64_t factor) {
  std::vector<Term> terms(expr.terms().begin(), expr.terms().end());
  for (Term& term : terms) term.coefficient = Expr::fold(Op::kFloorDiv, term.coefficient, factor);
  return Expr::sum(std::move(terms));
}

// Splits `a` into quotient * b + rest, as far as its form shows.
std::pair<Expr, Expr> split_multiples(const Expr& a, const Expr& b) {
  if (const std::optional<Expr> quotient = divide_exactly(a, b)) return {*quotient, 0};
  if (b.terms().size() > 1) return {0, a};  // a sum divides no single term
  std::vector<Term> parts;
  for (const Term& term : a.terms()) {
    if (term.factors.empty() && b.as_constant()) {
      parts.push_back({Expr::fold(Op::kFloorDiv, term.coefficient, b.constant_term()), {}});
    } else if (const std::optional<Expr> part = divide_exactly(Expr::sum({term}), b)) {
      parts.push_back(part->terms().front());
    }
  }
  const Expr quotient = Expr::sum(std::move(parts));
  return {quotient, a - quotient * b};
}

Expr make_floor_div(const Expr& a, const Expr& b) {
  const auto [quotient, rest] = split_multiples(a, b);
  if (rest == 0 || (rest.as_constant() && b.as_constant())) return quotient;
  if (const int64_t divisor = b.as_constant().value_or(0); divisor > 0) {
    if (const int64_t factor = common_factor(rest, divisor); factor > 1) {
      return quotient + floor_div(scale_down(rest, factor), divisor / factor);
    }
    // (x // d + c) // b is (x + c*d) // (d*b), which gives stacked convolutions one form.
    const Expr variable = rest - rest.constant_term();
    if (const Expr::Atom* inner = variable.as_atom(); inner && inner->op == Op::kFloorDiv) {
      const Expr& d = inner->operands[1];
      return quotient + floor_div(inner->operands[0] + d * rest.constant_term(), d * b);
    }
  }
  return quotient + atom(Op::kFloorDiv, {rest, b});
}

Expr make_mod(const Expr& a, const Expr& b) {
  const Expr rest = split_multiples(a, b).second;
  if (rest == 0 || (rest.as_constant() && b.as_constant())) return rest;
  if (const int64_t divisor = b.as_constant().value_or(0); divisor > 0) {
    if (const int64_t factor = common_factor(rest, divisor); factor > 1) {
      return mod(scale_down(rest, factor), divisor / factor) * factor +
             rest.constant_term() % factor;
    }
  }
  const Expr::Atom* inner = rest.as_atom();
  if (inner && inner->op == Op::kMod && divide_exactly(inner->operands[1], b)) {
    return mod(inner->operands[0], b);
  }
  return atom(Op::kMod, {rest, b});
}

std::span<const Term> varying_terms(const Expr& expr) {
  return expr.terms().first(expr.terms().size() - (expr.constant_term() != 0 ? 1 : 0));
}

// Does not subtract, since a slice with no end has min(2**63 - 1, ...) for its size.
Expr make_extremum(Op op, const Expr& a, const Expr& b) {
  if (std::ranges::equal(varying_terms(a), varying_terms(b))) {
    return (a.constant_term() < b.constant_term()) == (op == Op::kMin) ? a : b;
  }
  return atom(op, {std::min(a, b), std::max(a, b)});
}

Expr make_zero_test(Op op, const Expr& a) {
  const int64_t factor = common_factor(a, 0);
  if (a.constant_term() % factor != 0) return op == Op::kIsNonZero ? 1 : 0;
  const Expr scaled = scale_down(a, factor);
  return atom(op, {scaled.terms().front().coefficient < 0 ? -scaled : scaled});
}

// 1 for any number but 0.
Expr truth_of(const Expr& value) {
  const Expr::Atom* test = value.as_atom();
  return test && test->op >= Op::kIsZero ? value : Expr::apply(Op::kIsNonZero, {value});
}

Expr make_logic(Op op, const Expr& a, const Expr& b) {
  if (const std::optional<int64_t> known = a.as_constant()) {
    return (*known != 0) == (op == Op::kAnd) ? truth_of(b) : Expr(*known != 0 ? 1 : 0);
  }
  if (b.as_constant()) return make_logic(op, b, a);
  return a == b ? truth_of(a) : atom(op, {std::min(a, b), std::max(a, b)});
}

}  // namespace

int64_t Expr::fold(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::kFloorDiv:
    case Op::kMod: {
      if (b == 0) throw Error("a size is divided by zero");
      if (b == -1) return op == Op::kMod ? 0 : (-Expr(a)).constant_term();
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      return op == Op::kMod ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
    }
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    case Op::kIsZero:
      return a == 0;
    case Op::kIsNonZero:
      return a != 0;
    case Op::kIsNonNegative:
      return a >= 0;
    case Op::kAnd:
      return a != 0 && b != 0;
    case Op::kOr:
      return a != 0 || b != 0;
    default:
      return fold_floats(op, a, b);
  }
}

Expr Expr::apply(Op op, std::vector<Expr> operands) {
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  if (a.as_constant() && b.as_constant()) return fold(op, a.constant_term(), b.constant_term());
  switch (op) {
    case Op::kFloorDiv:
    case Op::kMod:
      if (b == 0) throw Error("a size is divided by zero");
      return op == Op::kMod ? make_mod(a, b) : make_floor_div(a, b);
    case Op::kMin:
    case Op::kMax:
      return make_extremum(op, a, b);
    case Op::kIsZero:
    case Op::kIsNonZero:
      return make_zero_test(op, a);
    case Op::kIsNonNegative:
      return atom(op, {scale_down(a, common_factor(a, 0))});
    case Op::kAnd:
    case Op::kOr:
      return make_logic(op, a, b);
    case Op::kFloatAdd:
    case Op::kFloatMultiply:
      return atom(op, {std::min(a, b), std::max(a, b)});
    default:
      ensure(involves_floats(op), "a symbol was applied");
      return atom(op, std::move(operands));
  }
}

Expr negation(const Expr& condition) {
  if (const Expr::Atom* test = condition.as_atom(); test && test->op != Op::kSymbol) {
    const Expr& a = test->operands.front();
    const Expr& b = test->operands.back();
    switch (test->op) {
      case Op::kIsZero:
        return Expr::apply(Op::kIsNonZero, {a});
      case Op::kIsNonZero:
        return equal(a, 0);
      case Op::kIsNonNegative:
        return less(a, 0);
      case Op::kAnd:
        return either(negation(a), negation(b));
      case Op::kOr:
        return both(negation(a), negation(b));
      default:
        break;
    }
  }
  return equal(condition, 0);
}

}  // namespace stoker::artifact
