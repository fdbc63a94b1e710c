#include <bit>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "artifact/error.h"
#include "artifact/expr_text.h"

namespace stoker::artifact {
namespace {

constexpr size_t kMaxLength = 64 << 10;
constexpr int kMaxNesting = 500;
// Each operator rebuilds its result, so this bounds the time. A sum of 1,400 sizes reaches it.
constexpr int64_t kMaxNodesBuilt = 2'000'000;
constexpr int kMaxPower = 64;
constexpr int64_t kMaxDenominator = int64_t{1} << 20;

// Stands for one of Python's floats. They agree while the denominator is a power of two, and for
// one more division if the result is then only rounded or compared.
struct Fraction {
  Expr numerator;
  int64_t denominator = 1;
};

[[noreturn]] void reject(const std::string& problem) { throw Error(problem); }

Expr whole(const Fraction& value) {
  const std::optional<Expr> quotient = divide_exactly(value.numerator, value.denominator);
  if (!quotient) reject("it is not a whole number");
  return *quotient;
}

int64_t joint_denominator(const Fraction& a, const Fraction& b) {
  if (!std::has_single_bit<uint64_t>(a.denominator) ||
      !std::has_single_bit<uint64_t>(b.denominator) ||
      a.denominator * b.denominator > kMaxDenominator) {
    reject("it depends on how floats round");
  }
  return a.denominator * b.denominator;
}

// Has the sign of a - b.
Expr difference(const Fraction& a, const Fraction& b) {
  return a.numerator * b.denominator - b.numerator * a.denominator;
}

Fraction add(const Fraction& a, const Fraction& b) {
  return {a.numerator * b.denominator + b.numerator * a.denominator, joint_denominator(a, b)};
}
Fraction multiply(const Fraction& a, const Fraction& b) {
  return {a.numerator * b.numerator, joint_denominator(a, b)};
}
Fraction negate(const Fraction& a) { return {-a.numerator, a.denominator}; }

Fraction divide(const Fraction& a, const Fraction& b) {
  joint_denominator(a, b);
  const int64_t divisor = b.numerator.as_constant().value_or(0);
  if (divisor <= 0 || divisor > kMaxDenominator / a.denominator) {
    reject("it depends on how floats round");
  }
  return {a.numerator * b.denominator, a.denominator * divisor};
}

Fraction power(const Fraction& base, const Fraction& exponent) {
  const int64_t count = divide_exactly(exponent.numerator, exponent.denominator)
                            .value_or(-1)
                            .as_constant()
                            .value_or(-1);
  if (count < 0 || count > kMaxPower) reject("its exponent is not a whole number from 0 to 64");
  Fraction result{1};
  for (int i = 0; i < count; ++i) result = multiply(result, base);
  return result;
}

Fraction choose(const Fraction& condition, const Fraction& if_true, const Fraction& if_false) {
  const Expr holds = negation(negation(condition.numerator));
  return {whole(if_false) + holds * (whole(if_true) - whole(if_false))};
}

Expr keep_low_bits(const Expr& a, const Expr& b) {
  const auto mask = static_cast<uint64_t>(b.as_constant().value_or(-1));
  if (!std::has_single_bit(mask + 1)) reject("its bit mask is not a power of two less one");
  return mod(a, b + 1);
}

using Unary = Fraction (*)(const Fraction&);
using Binary = Fraction (*)(const Fraction&, const Fraction&);

template <Expr (*function)(const Expr&, const Expr&)>
Fraction on_integers(const Fraction& a, const Fraction& b) {
  return {function(whole(a), whole(b))};
}
Fraction is_equal(const Fraction& a, const Fraction& b) { return {equal(difference(a, b), 0)}; }
Fraction is_unequal(const Fraction& a, const Fraction& b) {
  return {negation(is_equal(a, b).numerator)};
}
Fraction is_less(const Fraction& a, const Fraction& b) { return {less(difference(a, b), 0)}; }
Fraction is_at_most(const Fraction& a, const Fraction& b) {
  return {less_equal(difference(a, b), 0)};
}
Fraction is_greater(const Fraction& a, const Fraction& b) { return is_less(b, a); }
Fraction is_at_least(const Fraction& a, const Fraction& b) { return is_at_most(b, a); }
Fraction subtract(const Fraction& a, const Fraction& b) { return add(a, negate(b)); }
Fraction identity(const Fraction& a) { return a; }
Fraction logical_not(const Fraction& a) { return {negation(a.numerator)}; }
Fraction absolute(const Fraction& a) { return {max(a.numerator, -a.numerator), a.denominator}; }
Fraction round_down(const Fraction& a) { return {floor_div(a.numerator, a.denominator)}; }
Fraction round_up(const Fraction& a) { return {ceil_div(a.numerator, a.denominator)}; }
Fraction truncate(const Fraction& a) {
  if (const std::optional<Expr> exact = divide_exactly(a.numerator, a.denominator)) return {*exact};
  return {floor_div(max(a.numerator, 0), a.denominator) +
          ceil_div(min(a.numerator, 0), a.denominator)};
}

const std::map<std::string_view, Unary> kUnaryFunctions = {
    {"Integer", identity},      {"Identity", identity},  {"ToFloat", identity},
    {"float", identity},        {"sym_float", identity}, {"Not", logical_not},
    {"sym_not", logical_not},   {"Abs", absolute},       {"abs", absolute},
    {"FloorToInt", round_down}, {"floor", round_down},   {"CeilToInt", round_up},
    {"ceiling", round_up},      {"ceil", round_up},      {"TruncToInt", truncate},
    {"trunc", truncate},        {"int", truncate},
};

const std::map<std::string_view, Binary> kBinaryFunctions = {
    {"Add", add},
    {"Mul", multiply},
    {"Pow", power},
    {"PowByNatural", power},
    {"FloatPow", power},
    {"Rational", divide},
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

Fraction parse_number(std::string_view text) {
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
  for (int64_t denominator = 1; denominator <= kMaxDenominator; denominator *= 2, value *= 2) {
    if (value == std::trunc(value) && std::abs(value) < 0x1p53) {
      return {static_cast<int64_t>(value), denominator};
    }
  }
  reject("it depends on how floats round");
}

class Parser {
 public:
  Parser(std::string_view text, const std::function<Expr(std::string_view)>& resolve)
      : rest_(text), resolve_(resolve) {}

  Expr parse() {
    const Fraction value = expression(0, 0);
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

  Fraction counted(Fraction value) {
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

  Fraction expression(int weakest, int depth) {
    if (depth > kMaxNesting) reject("it is nested more than 500 levels deep");
    Fraction left = counted(operand(depth));
    std::optional<Fraction> compared;  // for a chain such as "2 <= n <= 8"
    while (const Infix* infix = next_infix()) {
      if (infix->precedence < weakest) break;
      accept(infix->token);
      const Fraction right = expression(infix->precedence + (infix->token != "**"), depth + 1);
      const bool compares = infix->precedence == kComparison;
      left = counted(compares && compared ? on_integers<both>(left, infix->apply(*compared, right))
                                          : infix->apply(left, right));
      compared = compares ? std::optional(right) : std::nullopt;
    }
    if (weakest > 0 || !accept("if ")) return left;
    const Fraction condition = expression(1, depth + 1);
    if (!accept("else ")) reject("an else is missing");
    return choose(condition, left, expression(0, depth + 1));
  }

  Fraction operand(int depth) {
    if (accept("-")) return negate(expression(kUnaryMinus, depth + 1));
    if (accept("not ")) return logical_not(expression(kComparison, depth + 1));
    if (accept("(")) {
      const Fraction value = expression(0, depth + 1);
      expect(')');
      return value;
    }
    const std::string_view name = take_name();
    if (name.empty()) reject("an operand is missing");
    if (is_digit(name.front())) return parse_number(name);
    if (name == "true" || name == "True") return {1};
    if (name == "false" || name == "False") return {0};
    return accept("(") ? call(name.substr(name.rfind('.') + 1), depth) : Fraction{resolve_(name)};
  }

  std::string_view take_name() {
    const std::string_view start = skip_spaces();
    while (!rest_.empty()) {
      if (rest_.starts_with('[')) {
        skip_subscript();
      } else if (rest_.starts_with("()")) {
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
  Fraction piecewise(int depth) {
    if (!accept("ExprCondPair(")) reject("a case is missing");
    Fraction value = expression(0, depth + 1);
    expect(',');
    const Fraction condition = expression(0, depth + 1);
    expect(')');
    if (accept(",")) return counted(choose(condition, value, piecewise(depth + 1)));
    if (condition.numerator != 1) reject("a case is missing");
    expect(')');
    return value;
  }

  Fraction call(std::string_view function, int depth) {
    if (function == "Piecewise") return piecewise(depth);
    if ((function == "Symbol" || function == "Float") && accept("'")) {
      const std::string_view quoted = take_until('\'');
      take_until(')');
      return function == "Symbol" ? Fraction{resolve_(quoted)} : parse_number(quoted);
    }
    const auto unary = kUnaryFunctions.find(function);
    const auto binary = kBinaryFunctions.find(function);
    if (unary == kUnaryFunctions.end() && binary == kBinaryFunctions.end()) {
      reject("Stoker does not know the function " + std::string(function.substr(0, 40)));
    }
    Fraction value = expression(0, depth + 1);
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
