#include "artifact/expr.h"

#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "artifact/expr_text.h"
#include "tests/artifact/refusal.h"

namespace stoker::artifact {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
const Expr kX = Expr::symbol(0);
const Expr kY = Expr::symbol(1);

// An expression as it was written, beside what Python makes of it at each point: NaN where that
// divides by zero. Doubles are exact at these magnitudes, and share no code with `Expr::fold`.
struct Sample {
  Expr expr;
  std::string text;
  std::vector<double> values;
};

struct Operator {
  const char* spelling;
  Expr (*build)(const Expr&, const Expr&);
  double (*compute)(double, double);
};

const Operator kOperators[] = {
    {"+", operator+, [](double a, double b) { return a + b; }},
    {"-", operator-, [](double a, double b) { return a - b; }},
    {"*", operator*, [](double a, double b) { return a * b; }},
    {"//", floor_div, [](double a, double b) { return std::floor(a / b); }},
    {"%", mod, [](double a, double b) { return a - b * std::floor(a / b); }},
    {"min", min, [](double a, double b) { return std::min(a, b); }},
    {"max", max, [](double a, double b) { return std::max(a, b); }},
    {"==", equal, [](double a, double b) -> double { return a == b; }},
    {"<", less, [](double a, double b) -> double { return a < b; }},
    {"<=", less_equal, [](double a, double b) -> double { return a <= b; }},
    {"and", both, [](double a, double b) -> double { return a != 0 && b != 0; }},
    {"or", either, [](double a, double b) -> double { return a != 0 || b != 0; }},
};
constexpr size_t kArithmeticOperators = 5;

class Generator {
 public:
  Generator() {
    for (auto& point : points) point = {between(-13, 13), between(-6, 6)};
  }

  Sample make(int depth) {
    if (depth == 0) return leaf();
    // Most identities are about a quotient or a remainder by a constant.
    const Operator& op =
        kOperators[random_() % (random_() % 3 ? kArithmeticOperators : std::size(kOperators))];
    const Sample a = make(depth - 1);
    const Sample b = make(random_() % 3 ? 0 : depth - 1);
    if ((op.build == floor_div || op.build == mod) && b.expr == 0) return a;
    const std::string name = op.spelling;
    Sample result{op.build(a.expr, b.expr),
                  name.starts_with('m') ? name + "(" + a.text + ", " + b.text + ")"
                                        : "(" + a.text + " " + name + " " + b.text + ")",
                  {}};
    for (size_t i = 0; i < points.size(); ++i) {
      const double value = op.compute(a.values[i], b.values[i]);
      const bool defined = !std::isnan(a.values[i] + b.values[i]) && std::abs(value) < 1e9;
      result.values.push_back(defined ? value : NAN);
    }
    return result;
  }

  std::array<std::array<int64_t, 2>, 12> points{};

 private:
  int64_t between(int low, int high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  Sample leaf() {
    const auto id = static_cast<SymbolId>(random_() % 5);
    const int64_t number = between(-4, 8);
    Sample sample{id < 2 ? Expr::symbol(id) : number,
                  id < 2 ? "s" + std::to_string(id) : std::to_string(number),
                  {}};
    for (const auto& point : points)
      sample.values.push_back(static_cast<double>(id < 2 ? point[id] : number));
    return sample;
  }

  std::mt19937 random_{1};
};

TEST(ExprTest, EveryIdentityKeepsValues) {
  Generator generator;
  int compared = 0;
  for (int round = 0; round < 20'000; ++round) {
    const Sample sample = generator.make(1 + round % 4);
    const Expr negated = negation(sample.expr);
    for (size_t i = 0; i < generator.points.size(); ++i) {
      if (std::isnan(sample.values[i])) continue;
      const auto& point = generator.points[i];
      const auto expected = static_cast<int64_t>(sample.values[i]);
      ASSERT_EQ(sample.expr.evaluate(point), expected)
          << sample.text << " became " << to_string(sample.expr) << " at " << point[0] << ", "
          << point[1];
      ASSERT_EQ(negated.evaluate(point), expected == 0) << sample.text;
      if (i == 0) {
        ASSERT_EQ(sample.expr.substitute(0, point[0]).substitute(1, point[1]).as_constant(),
                  expected)
            << sample.text;
      }
      ++compared;
    }
  }
  EXPECT_GT(compared, 200'000);
}

TEST(ExprTest, ReadsWhatItPrints) {
  Generator generator;
  for (int round = 0; round < 10'000; ++round) {
    const Sample sample = generator.make(1 + round % 4);
    ASSERT_EQ(to_string(parse_expr(sample.text)), to_string(sample.expr)) << sample.text;
    ASSERT_EQ(to_string(parse_expr(to_string(sample.expr))), to_string(sample.expr)) << sample.text;
  }
}

TEST(ExprTest, GivesEqualValuesOneForm) {
  const std::pair<const char*, const char*> cases[] = {
      {"(s0 + 1)*(s0 - 1)", "s0*s0 - 1"},
      {"(s0*s0 - s1*s1) // (s0 + s1)", "s0 - s1"},
      {"(4*s0 + 7) // 2", "2*s0 + 3"},
      {"(4*s0 + 3) // 8", "s0 // 2"},
      {"((s0 - 1) // 2) // 2 + 1", "(s0 + 3) // 4"},
      {"(s0*s1 + 3) % s1", "3 % s1"},
      {"(4*s0 + 3) % 8", "4*(s0 % 2) + 3"},
      {"(2*s0 + 3) // -2", "-s0 - 2"},
      {"s0 % 12 % 4", "s0 % 4"},
      {"min(s0 + 2, s0 - 1)", "s0 - 1"},
      {"2*s0 == 7", "0"},
      {"-4*s0 != -8", "s0 != 2"},
      {"3*s0 >= 4", "s0 >= 2"},
      {"not (s0 < 3 or s1 == 0)", "(s1 != 0) and (s0 >= 3)"},
  };
  for (const auto& [text, form] : cases) EXPECT_EQ(to_string(parse_expr(text)), form) << text;
}

TEST(ExprTest, ComparesWithTheEndsOf64Bits) {
  const std::array<int64_t, 1> negative = {-5};
  EXPECT_EQ(less_equal(kX, kMax).evaluate(negative), 1);
  EXPECT_EQ(equal(kX, kMax).evaluate(negative), 0);
  EXPECT_EQ(min(kMax, kX - 5).evaluate(negative), -10);
}

TEST(ExprTest, RefusesWhatItCannotHold) {
  const std::array<int64_t, 2> values = {kMax, 0};
  EXPECT_THAT(refusal([&] { (kX + 1).evaluate(values); }), HasSubstr("64 bits"));
  EXPECT_THAT(refusal([&] { (kX * 2).evaluate(values); }), HasSubstr("64 bits"));
  EXPECT_THAT(refusal([] { floor_div(-kMax - 1, -1); }), HasSubstr("64 bits"));
  EXPECT_THAT(refusal([&] { mod(kX, kY).evaluate(values); }), HasSubstr("divided by zero"));
  EXPECT_THAT(refusal([] { parse_expr("(s0 + s1 + s2 + s3 + s4)**64"); }),
              HasSubstr("20,000 nodes"));
}

TEST(ExprTest, GivesUpALongDivisionThatLeadsNowhere) {
  const Expr quotient = parse_expr("(s0**20 + s5) // (s0 - s1 - s2 - s3 - s4 - 1)");
  EXPECT_EQ(quotient.evaluate(std::array<int64_t, 6>{2, 0, 1, 1, 1, 4}), -524290);
}

}  // namespace
}  // namespace stoker::artifact
