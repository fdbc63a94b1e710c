// The polynomial form of `Expr`. Division, comparison and logic are in expr_operators.cc.
#include "artifact/expr.h"

#include <algorithm>
#include <iterator>

#include "artifact/error.h"

namespace stoker::artifact {
namespace {

using Atom = Expr::Atom;
using Term = Expr::Term;

// Real sizes and indices have tens of nodes. The limit keeps a hostile file from squaring its way
// through all memory.
constexpr int kMaxNodes = 20'000;

// Long division by a sum can take exponentially many steps to find that it leaves a remainder.
constexpr int kMaxDivisionSteps = 64;

[[noreturn]] void fail_too_large() { throw Error("a size expression has more than 20,000 nodes"); }
[[noreturn]] void fail_overflow() { throw Error("a size does not fit in 64 bits"); }

int64_t add(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) fail_overflow();
  return result;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail_overflow();
  return result;
}

// Graded lexicographic order. Multiplication preserves it, which long division relies on.
bool comes_before(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return a.factors < b.factors;
}

std::optional<Term> divide_term(const Term& a, const Term& b) {
  if (b.coefficient != -1 && a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end())) {
    return std::nullopt;
  }
  Term quotient{b.coefficient == -1 ? multiply(a.coefficient, -1) : a.coefficient / b.coefficient,
                {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors));
  return quotient;
}

__int128 evaluate_wide(const Expr& expr, std::span<const int64_t> values);

int64_t evaluate_atom(const Atom& atom, std::span<const int64_t> values) {
  if (atom.op == Expr::Op::kSymbol) return values[atom.symbol];
  if (atom.operands.size() == 2 || Expr::involves_floats(atom.op)) {
    return Expr::fold(atom.op, atom.operands.front().evaluate(values),
                      atom.operands.size() == 2 ? atom.operands.back().evaluate(values) : 0);
  }
  // A comparison is kept as a difference, which leaves 64 bits in "n <= 2**63 - 1" for n < 0.
  const __int128 difference = evaluate_wide(atom.operands[0], values);
  return Expr::fold(atom.op, (difference > 0) - (difference < 0), 0);
}

__int128 evaluate_wide(const Expr& expr, std::span<const int64_t> values) {
  __int128 total = 0;
  for (const Term& term : expr.terms()) {
    int64_t value = term.coefficient;
    for (const Atom& atom : term.factors) value = multiply(value, evaluate_atom(atom, values));
    total += value;
  }
  return total;
}

}  // namespace

Expr::Expr(int64_t value) {
  if (value == 0) return;
  terms_ = std::make_shared<const std::vector<Term>>(1, Term{value, {}});
  node_count_ = 1;
}

Expr Expr::symbol(SymbolId id) { return from_atom({Op::kSymbol, id, {}}); }

Expr Expr::from_atom(Atom atom) { return sum({Term{1, {std::move(atom)}}}); }

Expr Expr::sum(std::vector<Term> terms) {
  std::sort(terms.begin(), terms.end(), comes_before);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });

  Expr result;
  for (const Term& term : merged) {
    result.node_count_ += 1 + static_cast<int>(term.factors.size());
    for (const Atom& atom : term.factors) {
      for (const Expr& operand : atom.operands) result.node_count_ += operand.node_count_;
      if (result.node_count_ > kMaxNodes) fail_too_large();
    }
  }
  if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
  return result;
}

std::span<const Term> Expr::terms() const {
  return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>();
}

int64_t Expr::constant_term() const {
  return terms_ && terms_->back().factors.empty() ? terms_->back().coefficient : 0;
}

std::optional<int64_t> Expr::as_constant() const {
  if (terms_ && !terms_->front().factors.empty()) return std::nullopt;
  return constant_term();
}

const Atom* Expr::as_atom() const {
  if (terms().size() != 1) return nullptr;
  const Term& term = terms_->front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.data() : nullptr;
}

std::optional<SymbolId> Expr::as_symbol() const {
  const Atom* atom = as_atom();
  if (!atom || atom->op != Op::kSymbol) return std::nullopt;
  return atom->symbol;
}

int64_t Expr::evaluate(std::span<const int64_t> values) const {
  const __int128 total = evaluate_wide(*this, values);
  if (total != static_cast<int64_t>(total)) fail_overflow();
  return static_cast<int64_t>(total);
}

Expr Expr::rewrite(const std::function<std::optional<Expr>(const Atom&)>& rule) const {
  const auto rewrite_atom = [&](const Atom& atom) -> std::optional<Expr> {
    Atom rebuilt = atom;
    for (Expr& operand : rebuilt.operands) operand = operand.rewrite(rule);
    if (std::optional<Expr> replacement = rule(rebuilt)) return replacement;
    if (rebuilt == atom) return std::nullopt;
    return apply(rebuilt.op, std::move(rebuilt.operands));
  };

  std::vector<Term> result;
  bool changed = false;
  for (const Term& term : terms()) {
    Term kept{term.coefficient, {}};
    std::optional<Expr> replaced;
    for (const Atom& atom : term.factors) {
      if (const std::optional<Expr> replacement = rewrite_atom(atom)) {
        replaced = replaced ? *replaced * *replacement : *replacement;
      } else {
        kept.factors.push_back(atom);
      }
    }
    if (replaced) {
      changed = true;
      const Expr expanded = *replaced * sum({std::move(kept)});
      result.insert(result.end(), expanded.terms().begin(), expanded.terms().end());
    } else {
      result.push_back(std::move(kept));
    }
  }
  return changed ? sum(std::move(result)) : *this;
}

Expr Expr::substitute(const std::function<std::optional<Expr>(SymbolId)>& replacement) const {
  return rewrite([&](const Atom& atom) {
    return atom.op == Op::kSymbol ? replacement(atom.symbol) : std::nullopt;
  });
}

Expr Expr::substitute(SymbolId id, const Expr& replacement) const {
  if (!uses(id)) return *this;
  return substitute(
      [&](SymbolId other) { return other == id ? std::optional(replacement) : std::nullopt; });
}

bool Expr::any_symbol(const std::function<bool(SymbolId)>& predicate) const {
  for (const Term& term : terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.op == Op::kSymbol && predicate(atom.symbol)) return true;
      for (const Expr& operand : atom.operands) {
        if (operand.any_symbol(predicate)) return true;
      }
    }
  }
  return false;
}

bool Expr::uses(SymbolId id) const {
  return any_symbol([id](SymbolId other) { return other == id; });
}

void Expr::collect_symbols(std::set<SymbolId>& symbols) const {
  any_symbol([&](SymbolId id) {
    symbols.insert(id);
    return false;
  });
}

std::strong_ordering operator<=>(const Expr& a, const Expr& b) {
  if (a.terms_ == b.terms_) return std::strong_ordering::equal;
  return std::lexicographical_compare_three_way(a.terms().begin(), a.terms().end(),
                                                b.terms().begin(), b.terms().end());
}

Expr operator+(const Expr& a, const Expr& b) {
  if (a.terms().empty()) return b;
  if (b.terms().empty()) return a;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Expr::sum(std::move(terms));
}

Expr operator*(const Expr& a, const Expr& b) {
  if (a.as_constant() == 1) return b;
  if (b.as_constant() == 1) return a;
  if (a.terms().size() * b.node_count() + b.terms().size() * a.node_count() > 4 * kMaxNodes) {
    fail_too_large();
  }
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(multiply(x.coefficient, y.coefficient));
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors));
    }
  }
  return Expr::sum(std::move(terms));
}

std::optional<Expr> divide_exactly(const Expr& a, const Expr& b) {
  if (b.terms().empty()) return std::nullopt;
  std::vector<Term> quotient;
  if (b.terms().size() == 1) {
    for (const Term& term : a.terms()) {
      std::optional<Term> part = divide_term(term, b.terms().front());
      if (!part) return std::nullopt;
      quotient.push_back(std::move(*part));
    }
    return Expr::sum(std::move(quotient));
  }
  for (Expr rest = a; !rest.terms().empty();) {
    // The first and the last term of a product are those of its factors, multiplied.
    const std::optional<Term> term = divide_term(rest.terms().front(), b.terms().front());
    if (!term || !divide_term(rest.terms().back(), b.terms().back()) ||
        quotient.size() == kMaxDivisionSteps) {
      return std::nullopt;
    }
    quotient.push_back(*term);
    rest = rest - Expr::sum({*term}) * b;
  }
  return Expr::sum(std::move(quotient));
}

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

Shape contiguous_strides(std::span<const Expr> shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace stoker::artifact
