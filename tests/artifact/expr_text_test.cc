#include "artifact/expr_text.h"

#include <cmath>
#include <map>

#include "tests/artifact/refusal.h"

namespace stoker::artifact {
namespace {

Expr resolve(std::string_view name) {
  static const std::map<std::string_view, SymbolId> kIds = {
      {"s77", 0}, {"L['x'].size()[0]", 0}, {"u0", 1}, {R"(L['d']["it's]"][1].size()[2])", 1}};
  return Expr::symbol(kIds.at(name));
}

std::string problem(const std::string& text) {
  return refusal([&] { parse_expr(text); });
}

std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

std::string sum_of(int count) {
  std::string text = "Add(0";
  for (int i = 0; i < count; ++i) text += ", Symbol('s" + std::to_string(i) + "', integer=True)";
  return text + ")";
}

// In the forms that PyTorch writes, with Python's values for s77 = 7 and u0 = -3.
TEST(ExprTextTest, ReadsSizesAndGuardsOfAnExport) {
  const std::pair<const char*, int64_t> cases[] = {
      {"FloorDiv(Symbol('s77', positive=True, integer=True), Integer(2))", 3},
      {"Max(Integer(0), Add(Symbol('u0', integer=True), Mul(Integer(-1), Min(Integer(5), "
       "Symbol('u0', integer=True)))))",
       0},
      {"Max(Integer(1), TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s77', "
       "positive=True, integer=True)))))",
       10},
      {"TruncToInt(IntTrueDiv(Symbol('u0', integer=True), Integer(2)))", -1},
      {"CeilToInt(IntTrueDiv(Symbol('s77', positive=True, integer=True), Integer(3)))", 3},
      {"PythonMod(Symbol('u0', integer=True), Integer(5))", 2},
      {"Pow(Symbol('u0', integer=True), Integer(2))", 9},
      {"GreaterThan(Symbol('u0', integer=True), Integer(-3))", 1},
      {"StrictGreaterThan(Symbol('u0', integer=True), Integer(-3))", 0},
      {"LessThan(Symbol('u0', integer=True), Integer(-3))", 1},
      {"Piecewise(ExprCondPair(Integer(1), Equality(Symbol('u0', integer=True), Integer(1))), "
       "ExprCondPair(Integer(0), true))",
       0},
      {"Piecewise(ExprCondPair(Symbol('s77', positive=True, integer=True), "
       "StrictGreaterThan(Symbol('s77', positive=True, integer=True), Integer(4))), "
       "ExprCondPair(Symbol('u0', integer=True), true))",
       7},
      {"BitwiseFn_bitwise_and(Symbol('u0', integer=True), Integer(3))", 1},
      {"(L['x'].size()[0] % 5) != 0", 1},
      {R"(L['x'].size()[0] == (L['d']["it's]"][1].size()[2] // 2) + 9)", 1},
      {"math.trunc(1.50000000000000*torch.sym_float(L['x'].size()[0])) >= 11", 0},
      {"L['x'].size()[0] != 9223372036854775807", 1},
      {"min(3, 1 + ((-1) + L['x'].size()[0]) // 2, 9)", 3},
      {"2 <= L['x'].size()[0] <= 6", 0},
      {"(5 if u0 > 0 else 6 if s77 == 7 else 8) + 1", 7},
      {"-s77 // 2", -4},
      {"-s77 ** 2", -49},
      {"2 ** 3 ** 2", 512},
      {"not s77 == 7 or u0 < 0 and s77 > 7", 0},
  };
  const std::vector<int64_t> values = {7, -3};
  for (const auto& [text, value] : cases) {
    EXPECT_EQ(parse_expr(text, resolve).evaluate(values), value) << text;
  }
}

TEST(ExprTextTest, RoundsFloatsAsPythonDoes) {
  const std::pair<const char*, double (*)(double)> cases[] = {
      {"TruncToInt(Mul(Float('0.69999999999999996', precision=53), ToFloat(s0)))",
       [](double n) { return std::trunc(n * 0.7); }},
      {"math.ceil(s0 / 49 * 49)", [](double n) { return std::ceil(n / 49 * 49); }},
      {"math.floor(1e-05 - s0 * 1.1)", [](double n) { return std::floor(1e-5 - n * 1.1); }},
      {"round(s0 / 2)", [](double n) { return std::nearbyint(n / 2); }},
      {"int(abs(s0 * 0.1) ** 0.5)",
       [](double n) { return std::trunc(std::pow(std::abs(n * 0.1), 0.5)); }},
      {"int(math.sqrt(s0 * s0 + 1))", [](double n) { return std::trunc(std::sqrt(n * n + 1)); }},
      {"int(1000 / (s0 + 0.5))", [](double n) { return std::trunc(1000 / (n + 0.5)); }},
      {"s0 * 0.1 * 3 <= 9", [](double n) -> double { return n * 0.1 * 3 <= 9; }},
      {"s0 * 0.7 == 63", [](double n) -> double { return n * 0.7 == 63; }},
  };
  for (const auto& [text, function] : cases) {
    const Expr expr = parse_expr(text);
    EXPECT_EQ(parse_expr(to_string(expr)), expr) << to_string(expr);
    for (int64_t n = -200; n <= 200; ++n) {
      const auto expected = static_cast<int64_t>(function(static_cast<double>(n)));
      ASSERT_EQ(expr.evaluate({&n, 1}), expected) << text << " at " << n;
      ASSERT_EQ(expr.substitute(0, n), expected) << text << " at " << n;
    }
  }
}

TEST(ExprTextTest, RefusesWhatItWouldMisread) {
  const std::pair<const char*, const char*> cases[] = {
      {"0.7*s0", "not a whole number"},
      {"floor(Mul(Rational(1, 49), s0))", "no float holds"},
      {"floor(1e300 * 1e300)", "not finite"},
      {"floor(1e19)", "64 bits"},
      {"s0 / 2", "not a whole number"},
      {"FloorDiv(s0)", ", is missing"},
      {"Equality(s0, s1, s2)", ") is missing"},
      {"Piecewise(ExprCondPair(1, s0 > 1))", "case is missing"},
      {"BitwiseFn_bitwise_and(s0, 5)", "bit mask"},
      {"Gamma(s0)", "does not know the function Gamma"},
      {"9223372036854775808", "64 bits"},
      {"s0 // 0", "divided by zero"},
      {"s0 s1", "goes on after its end"},
      {"Symbol('')", "name is unknown"},
      {"Symbol('s-1')", "name is unknown"},
      {"", "operand is missing"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(problem(text), HasSubstr(message)) << text;
}

TEST(ExprTextTest, HasLimitsAboveRealUse) {
  EXPECT_EQ(parse_expr(sum_of(1024)).terms().size(), 1024);  // the tokens of 1,024 experts
  EXPECT_THAT(problem(sum_of(1500)), HasSubstr("2,000,000 nodes"));
  EXPECT_THAT(problem("s0" + repeated("//s1", 16'000)), HasSubstr("2,000,000 nodes"));
  EXPECT_EQ(problem(repeated("(", 500) + "1" + repeated(")", 500)), "accepted");
  for (const char* opening : {"(", "-", "not ", "abs(", "2**", "0 if 0 else "}) {
    EXPECT_THAT(problem(repeated(opening, 502)), HasSubstr("500 levels")) << opening;
  }
  EXPECT_THAT(problem("1" + repeated(" ", 64 << 10)), HasSubstr("64 KiB"));
}

}  // namespace
}  // namespace stoker::artifact
