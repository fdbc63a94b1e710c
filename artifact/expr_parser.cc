#include <bit>
#include <charconv>
#include <map>
#include <set>

#include "artifact/error.h"
#include "artifact/expr_number.h"
#include "artifact/expr_text.h"

namespace stoker::artifact {
namespace {

constexpr size_t kMaxLength = 64 << 10;
constexpr int kMaxNesting = 500;
// Each operator rebuilds its result, so this bounds the time. A sum of 1,400 sizes reaches it.
constexpr int64_t kMaxNodesBuilt = 2'000'000;

[[noreturn]] void reject(const std::string& problem) { throw Error(problem); }

// Sympy's fractions are exact, so they must never be rounded.
Number rational(const Number& a, const Number& b) {
  const Number quotient = divide(a, b);
  if (!std::has_single_bit<uint64_t>(quotient.denominator))
    reject("it has a fraction that no float holds");
  return quotient;
}

Number choose(const Number& condition, const Number& if_true, const Number& if_false) {
  const Expr holds = negation(negation(whole(condition)));
  return {whole(if_false) + holds * (whole(if_true) - whole(if_false))};
}

Expr keep_low_bits(const Expr& a, const Expr& b) {
  const auto mask = static_cast<uint64_t>(b.as_constant().value_or(-1));
  if (!std::has_single_bit(mask + 1)) reject("its bit mask is not a power of two less one");
  return mod(a, b + 1);
}

using Unary = Number (*)(const Number&);
using Binary = Number (*)(const Number&, const Number&);

template <Expr (*function)(const Expr&, const Expr&)>
Number on_integers(const Number& a, const Number& b) {
  return {function(whole(a), whole(b))};
}
Number is_equal(const Number& a, const Number& b) { return {equal(compare(a, b), 0)}; }
Number is_unequal(const Number& a, const Number& b) { return {negation(is_equal(a, b).numerator)}; }
Number is_less(const Number& a, const Number& b) { return {less(compare(a, b), 0)}; }
Number is_at_most(const Number& a, const Number& b) { return {less_equal(compare(a, b), 0)}; }
Number is_greater(const Number& a, const Number& b) { return is_less(b, a); }
Number is_at_least(const Number& a, const Number& b) { return is_at_most(b, a); }
Number identity(const Number& a) { return a; }
Number logical_not(const Number& a) { return {negation(whole(a))}; }

const std::map<std::string_view, Unary> kUnaryFunctions = {
    {"Integer", identity},    {"Identity", identity},
    {"ToFloat", identity},    {"float", identity},
    {"sym_float", identity},  {"Not", logical_not},
    {"sym_not", logical_not}, {"Abs", absolute},
    {"abs", absolute},        {"FloorToInt", round_down},
    {"floor", round_down},    {"CeilToInt", round_up},
    {"ceiling", round_up},    {"ceil", round_up},
    {"TruncToInt", truncate}, {"trunc", truncate},
    {"int", truncate},        {"RoundToInt", round_to_even},
    {"round", round_to_even}, {"OpaqueUnaryFn_sqrt", square_root},
    {"sqrt", square_root},    {"_sym_sqrt", square_root},
    {"float64", rounded},
};

const std::map<std::string_view, Binary> kBinaryFunctions = {
    {"Add", add},
    {"Mul", multiply},
    {"Pow", power},
    {"PowByNatural", power},
    {"FloatPow", power},
    {"Rational", rational},
    {"IntTrueDiv", divide},
    {"FloatTrueDiv", divide},
    {"FloorDiv", on_integers<floor_div>},
    {"CleanDiv", on_integers<floor_div>},
    {"CeilDiv", on_integers<ceil_div>},
    {"Mod", on_integers<mod>},
    {"PythonMod", on_integers<mod>},
    {"BitwiseFn_bitwise_and", on_integers<keep_low_bits>},
    {"Min", on_integers<min>},
    {"min", on_integers<min>},
    {"sym_min", on_integers<min>},
    {"Max", on_integers<max>},
    {"max", on_integers<max>},
    {"sym_max", on_integers<max>},
    {"And", on_integers<both>},
    {"Or", on_integers<either>},
    {"Equality", is_equal},
    {"Unequality", is_unequal},
    {"StrictLessThan", is_less},
    {"LessThan", is_at_most},
    {"StrictGreaterThan", is_greater},
    {"GreaterThan", is_at_least},
};

// These take any number of arguments.
const std::set<std::string_view> kAssociative = {"Add", "Mul", "Min", "min",
                                                 "Max", "max", "And", "Or"};

struct Infix {
  std::string_view token;
  int precedence;
  Binary apply;
};
constexpr int kComparison = 4;
constexpr int kUnaryMinus = 7;
// A token comes before those that are its prefixes.
constexpr Infix kInfixOperators[] = {
    {"or ", 1, on_integers<either>},
    {"and ", 2, on_integers<both>},
    {"==", kComparison, is_equal},
    {"!=", kComparison, is_unequal},
    {"<=", kComparison, is_at_most},
    {">=", kComparison, is_at_least},
    {"<", kComparison, is_less},
    {">", kComparison, is_greater},
    {"+", 5, add},
    {"-", 5, subtract},
    {"**", 8, power},
    {"*", 6, multiply},
    {"//", 6, on_integers<floor_div>},
    {"/", 6, divide},
    {"%", 6, on_integers<mod>},
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.';
}

Number parse_number(std::string_view text) {
  const char* const end = text.data() + text.size();
  int64_t integer = 0;
  if (const auto [stop, error] = std::from_chars(text.data(), end, integer); stop == end) {
    if (error != std::errc()) reject("a number does not fit in 64 bits");
    return {integer};
  }
  double value = 0;
  if (const auto [stop, error] = std::from_chars(text.data(), end, value);
      stop != end || error != std::errc()) {
    reject("a number is malformed");
  }
  return Number::from_float(value);
}

class Parser {
 public:
  Parser(std::string_view text, const std::function<Expr(std::string_view)>& resolve)
      : rest_(text), resolve_(resolve) {}

  Expr parse() {
    const Number value = expression(0, 0);
    if (!skip_spaces().empty()) reject("it goes on after its end");
    return whole(value);
  }

 private:
  std::string_view skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_;
  }

  bool accept(std::string_view token) {
    if (!skip_spaces().starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view take_until(char end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) reject(std::string("a ") + end + " is missing");
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return taken;
  }

  void expect(char token) {
    if (!accept({&token, 1})) reject(std::string("a ") + token + " is missing");
  }

  Number counted(Number value) {
    nodes_built_ += value.numerator.node_count();
    if (nodes_built_ > kMaxNodesBuilt) reject("it takes more than 2,000,000 nodes to build");
    return value;
  }

  const Infix* next_infix() {
    for (const Infix& infix : kInfixOperators) {
      if (skip_spaces().starts_with(infix.token)) return &infix;
    }
    return nullptr;
  }

  Number expression(int weakest, int depth) {
    if (depth > kMaxNesting) reject("it is nested more than 500 levels deep");
    Number left = counted(operand(depth));
    std::optional<Number> compared;  // for a chain such as "2 <= n <= 8"
    while (const Infix* infix = next_infix()) {
      if (infix->precedence < weakest) break;
      accept(infix->token);
      const Number right = expression(infix->precedence + (infix->token != "**"), depth + 1);
      const bool compares = infix->precedence == kComparison;
      left = counted(compares && compared ? on_integers<both>(left, infix->apply(*compared, right))
                                          : infix->apply(left, right));
      compared = compares ? std::optional(right) : std::nullopt;
    }
    if (weakest > 0 || !accept("if ")) return left;
    const Number condition = expression(1, depth + 1);
    if (!accept("else ")) reject("an else is missing");
    return choose(condition, left, expression(0, depth + 1));
  }

  Number operand(int depth) {
    if (accept("-")) return negate(expression(kUnaryMinus, depth + 1));
    if (accept("not ")) return logical_not(expression(kComparison, depth + 1));
    if (accept("(")) {
      const Number value = expression(0, depth + 1);
      expect(')');
      return value;
    }
    const std::string_view name = take_name();
    if (name.empty()) reject("an operand is missing");
    if (is_digit(name.front())) return parse_number(name);
    if (name == "true" || name == "True") return {1};
    if (name == "false" || name == "False") return {0};
    return accept("(") ? call(name.substr(name.rfind('.') + 1), depth) : Number{resolve_(name)};
  }

  std::string_view take_name() {
    const std::string_view start = skip_spaces();
    while (!rest_.empty()) {
      if (rest_.starts_with('[')) {
        skip_subscript();
      } else if (rest_.starts_with("()")) {
        rest_.remove_prefix(2);
      } else if (is_digit(start.front()) && (rest_.starts_with("e-") || rest_.starts_with("e+"))) {
        rest_.remove_prefix(2);
      } else if (is_name_character(rest_.front())) {
        rest_.remove_prefix(1);
      } else {
        break;
      }
    }
    return start.substr(0, start.size() - rest_.size());
  }

  void skip_subscript() {
    if (accept("['") || accept("[\"")) {
      const char quote = *(rest_.data() - 1);
      while (!rest_.empty() && rest_.front() != quote) {
        rest_.remove_prefix(rest_.size() > 1 && rest_.front() == '\\' ? 2 : 1);
      }
    }
    take_until(']');
  }

  // The arguments of Piecewise(ExprCondPair(value, condition), ..., ExprCondPair(value, true)).
  Number piecewise(int depth) {
    if (!accept("ExprCondPair(")) reject("a case is missing");
    Number value = expression(0, depth + 1);
    expect(',');
    const Number condition = expression(0, depth + 1);
    expect(')');
    if (accept(",")) return counted(choose(condition, value, piecewise(depth + 1)));
    if (whole(condition) != 1) reject("a case is missing");
    expect(')');
    return value;
  }

  Number call(std::string_view function, int depth) {
    if (function == "Piecewise") return piecewise(depth);
    if ((function == "Symbol" || function == "Float") && accept("'")) {
      const std::string_view quoted = take_until('\'');
      take_until(')');
      return function == "Symbol" ? Number{resolve_(quoted)} : parse_number(quoted);
    }
    const auto unary = kUnaryFunctions.find(function);
    const auto binary = kBinaryFunctions.find(function);
    if (unary == kUnaryFunctions.end() && binary == kBinaryFunctions.end()) {
      reject("Stoker does not know the function " + std::string(function.substr(0, 40)));
    }
    Number value = expression(0, depth + 1);
    if (unary != kUnaryFunctions.end()) {
      value = unary->second(value);
    } else {
      expect(',');
      do {
        value = counted(binary->second(value, expression(0, depth + 1)));
      } while (kAssociative.contains(function) && accept(","));
    }
    expect(')');
    return value;
  }

  std::string_view rest_;
  const std::function<Expr(std::string_view)>& resolve_;
  int64_t nodes_built_ = 0;
};

}  // namespace

Expr parse_expr(std::string_view text, const std::function<Expr(std::string_view)>& resolve) {
  constexpr size_t kShownLength = 200;
  try {
    if (text.size() > kMaxLength) reject("it is longer than 64 KiB");
    return Parser(text, resolve).parse();
  } catch (const Error& error) {
    throw Error("cannot read the size expression \"" + std::string(text.substr(0, kShownLength)) +
                "\": " + error.what());
  }
}

Expr parse_expr(std::string_view stored_form) {
  return parse_expr(stored_form, [](std::string_view name) {
    if (!name.starts_with('s')) reject("a name is unknown");
    SymbolId id = 0;
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + 1, end, id);
    if (stop != end || error != std::errc() || id < 0) reject("a name is unknown");
    return Expr::symbol(id);
  });
}

}  // namespace stoker::artifact
