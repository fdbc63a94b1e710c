#include <array>
#include <bit>
#include <charconv>

#include "artifact/error.h"
#include "artifact/expr_text.h"

namespace stoker::artifact {
namespace {

using Op = Expr::Op;

class Printer {
 public:
  explicit Printer(const std::function<std::string(SymbolId)>& name_of) : name_of_(name_of) {}

  std::string print(const Expr& expr) const {
    if (const Expr::Atom* atom = expr.as_atom()) return print(*atom);
    std::string text;
    for (const Expr::Term& term : expr.terms()) {
      std::string digits = std::to_string(term.coefficient);
      if (term.coefficient < 0) digits.erase(0, 1);
      if (text.empty()) {
        text = term.coefficient < 0 ? "-" : "";
      } else {
        text += term.coefficient < 0 ? " - " : " + ";
      }
      std::string factors = digits == "1" && !term.factors.empty() ? "" : digits;
      for (const Expr::Atom& atom : term.factors) {
        factors += (factors.empty() ? "" : "*") + enclosed(atom);
      }
      text += factors;
    }
    return text.empty() ? "0" : text;
  }

 private:
  std::string enclosed(const Expr::Atom& atom) const {
    const bool closed = atom.op == Op::kSymbol || atom.op == Op::kMin || atom.op == Op::kMax ||
                        (Expr::involves_floats(atom.op) && atom.operands.size() == 1);
    return closed ? print(atom) : "(" + print(atom) + ")";
  }

  std::string enclosed(const Expr& expr) const {
    if (const Expr::Atom* atom = expr.as_atom()) return enclosed(*atom);
    return expr.as_constant() >= 0 ? print(expr) : "(" + print(expr) + ")";
  }

  std::string enclosed_float(const Expr& bits) const {
    if (!bits.as_constant()) return enclosed(bits);
    const auto value = std::bit_cast<double>(bits.constant_term());
    std::array<char, 32> digits{};
    std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    return value < 0 ? "(" + text + ")" : text;
  }

  // Shows "a - b + 2 >= 0" as "a >= b - 2", and "-a + 5 >= 0" as "a <= 5".
  std::string compare(const Expr& difference, const char* relation, const char* mirrored) const {
    Expr left;
    for (const Expr::Term& term : difference.terms()) {
      if (term.coefficient > 0 && !term.factors.empty()) left = left + Expr::sum({term});
    }
    if (left == 0) {
      return side(difference.constant_term() - difference) + mirrored +
             side(difference.constant_term());
    }
    return side(left) + relation + side(left - difference);
  }

  std::string side(const Expr& expr) const {
    const Expr::Atom* atom = expr.as_atom();
    return atom && atom->op >= Op::kIsZero ? enclosed(*atom) : print(expr);
  }

  std::string print(const Expr::Atom& atom) const {
    if (atom.op == Op::kSymbol) return name_of_(atom.symbol);
    const Expr& a = atom.operands.front();
    const Expr& b = atom.operands.back();
    switch (atom.op) {
      case Op::kFloorDiv:
        return enclosed(a) + " // " + enclosed(b);
      case Op::kMod:
        return enclosed(a) + " % " + enclosed(b);
      case Op::kMin:
        return "min(" + print(a) + ", " + print(b) + ")";
      case Op::kMax:
        return "max(" + print(a) + ", " + print(b) + ")";
      case Op::kIsZero:
        return compare(a, " == ", " == ");
      case Op::kIsNonZero:
        return compare(a, " != ", " != ");
      case Op::kIsNonNegative:
        return compare(a, " >= ", " <= ");
      case Op::kAnd:
        return enclosed(a) + " and " + enclosed(b);
      case Op::kOr:
        return enclosed(a) + " or " + enclosed(b);
      case Op::kToFloat:
        return "float64(" + print(a) + ")";
      case Op::kFloatAdd:
        return enclosed_float(a) + " + " + enclosed_float(b);
      case Op::kFloatMultiply:
        return enclosed_float(a) + " * " + enclosed_float(b);
      case Op::kFloatDivide:
        return enclosed_float(a) + " / " + enclosed_float(b);
      case Op::kFloatPower:
        return enclosed_float(a) + " ** " + enclosed_float(b);
      case Op::kSquareRoot:
        return "sqrt(" + print(a) + ")";
      case Op::kFloor:
        return "floor(" + print(a) + ")";
      case Op::kCeil:
        return "ceil(" + print(a) + ")";
      case Op::kRound:
        return "round(" + print(a) + ")";
      case Op::kSymbol:
        break;
    }
    throw InternalError("an unknown atom was printed");
  }

  const std::function<std::string(SymbolId)>& name_of_;
};

}  // namespace

std::string to_string(const Expr& expr, const std::function<std::string(SymbolId)>& name_of) {
  return Printer(name_of).print(expr);
}

std::string to_string(const Expr& expr) {
  return to_string(expr, [](SymbolId id) { return "s" + std::to_string(id); });
}

}  // namespace stoker::artifact
