#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "artifact/error.h"
#include "cli/runner/comparison.h"
#include "cli/runner/samples.h"
#include "cli/runner/shapes.h"

namespace stoker::cli {
namespace {

using artifact::DType;
using artifact::Expr;
using testing::Each;
using testing::HasSubstr;
using Doubles = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

bool matches(const Doubles& actual, const Doubles& eager, const Doubles& exact) {
  return compare_floats(actual, eager, exact, DType::kFloat32).problem.empty();
}

TEST(ComparisonTest, AllowsFourTimesEagersErrorAndTheFloor) {
  EXPECT_TRUE(matches({1, 2.0039}, {1.001, 2}, {1, 2}));
  EXPECT_FALSE(matches({1, 2.0041}, {1.001, 2}, {1, 2}));
  EXPECT_TRUE(matches({1 + 9e-7}, {1}, {1}));
  EXPECT_FALSE(matches({1 + 11e-7}, {1}, {1}));
}

TEST(ComparisonTest, AHugeElementHidesNoError) {
  EXPECT_FALSE(matches({-3e38, 1.001}, {-3e38, 1}, {-3e38, 1}));
}

TEST(ComparisonTest, NansAndInfinitiesMustBeEagers) {
  EXPECT_TRUE(matches({kNan, kInfinity}, {kNan, kInfinity}, {kNan, 1e60}));
  EXPECT_FALSE(matches({kNan}, {1}, {1}));
  EXPECT_FALSE(matches({1}, {kNan}, {1}));
  EXPECT_FALSE(matches({-kInfinity}, {kInfinity}, {kInfinity}));
  EXPECT_FALSE(matches({kInfinity, 2}, {kInfinity, 1}, {1e60, 1}));
}

class ShapesTest : public testing::Test {
 protected:
  ShapesTest() {
    artifact::Signature& signature = bundle_.variants.emplace_back().signature;
    signature.symbols = {{"batch", 1, 8}, {"seq", 2, 512}};
    signature.inputs = {
        {"x", artifact::TensorType{DType::kFloat32, {Expr::symbol(0), Expr::symbol(1)}}}};
    signature.guards = {equal(mod(Expr::symbol(1), 5), 0)};
  }

  static std::vector<int64_t> sizes(const CallShape& shape) {
    return std::get<artifact::GivenTensor>(shape[0]).sizes;
  }

  artifact::Bundle bundle_;
  std::mt19937_64 random_;
};

TEST_F(ShapesTest, SamplesShortAndLongShapesInsideTheGuards) {
  const std::vector<CallShape> shapes = sample_shapes(bundle_, random_);
  for (const CallShape& shape : shapes) EXPECT_NO_THROW(select_variant(bundle_, "m", shape));
  EXPECT_LE(sizes(shapes.front())[1], 10);
  EXPECT_GE(sizes(shapes.back())[1], 64);
}

TEST_F(ShapesTest, ReadsSizesByName) {
  EXPECT_EQ(sizes(parse_shape("seq=15, batch = 3", bundle_, random_)),
            (std::vector<int64_t>{3, 15}));
  EXPECT_EQ(sizes(parse_shape("batch=2", bundle_, random_))[1] % 5, 0);
  EXPECT_THROW(select_variant(bundle_, "m", parse_shape("batch=9", bundle_, random_)), GuardError);
  for (const char* text : {"", "batch", "=2", "batch=", "batch=-1", "batch=2x", "batch=1 0",
                           "batch=1,", "batch=1,batch=2", "batch=99999999999999999999"}) {
    EXPECT_THROW(parse_shape(text, bundle_, random_), UsageError) << text;
  }
  EXPECT_THAT([&] { parse_shape("length=2", bundle_, random_); },
              testing::ThrowsMessage<UsageError>(HasSubstr("It has: batch, seq.")));
}

TEST(SamplesTest, MasksArePaddedAndVariancesPositive) {
  std::mt19937_64 random;
  const Doubles mask = sample_input("attention_mask", {DType::kInt64, {20, 6}}, {}, random);
  for (auto row = mask.begin(); row != mask.end(); row += 6) {
    EXPECT_EQ(*row, 1);
    EXPECT_TRUE(std::is_sorted(row, row + 6, std::greater()));
  }
  EXPECT_THAT(mask, testing::Contains(0));
  EXPECT_THAT(sample_input("ids", {DType::kInt64, {99}}, {0, 3}, random),
              Each(testing::AnyOf(0, 1, 2)));
  EXPECT_THAT(sample_weight("norm.running_var", {DType::kFloat32, {99}}, random),
              Each(testing::Gt(0)));
}

}  // namespace
}  // namespace stoker::cli
