#include "artifact/guards.h"

#include <limits>

#include "tests/artifact/refusal.h"
#include "tests/artifact/sample_bundle.h"

namespace stoker::artifact {
namespace {

using Inputs = std::vector<GivenInput>;

Inputs inputs(int64_t batch, int64_t seq, int64_t count = 1) {
  return {GivenTensor{DType::kInt64, {batch, seq}}, GivenTensor{DType::kBool, {batch, 2 * seq + 1}},
          Argument{Expr(count)}, Argument{0.5}};
}

Inputs replacing(size_t position, const GivenInput& input) {
  Inputs given = inputs(2, 6);
  given[position] = input;
  return given;
}

std::string problem(const Inputs& given, const Bundle& bundle = sample_bundle()) {
  return refusal<GuardError>([&] { select_variant(bundle, "encoder", given); });
}

TEST(GuardsTest, BindsSymbolsAndPrefersAHotVariant) {
  const Selection general = select_variant(sample_bundle(), "encoder", inputs(64, 512, 4));
  EXPECT_EQ(general.variant, 1);
  EXPECT_EQ(general.symbols, (std::vector<int64_t>{64, 512, 4, 0}));
  EXPECT_EQ(general.bound, (std::vector<bool>{true, true, true, false}));
  EXPECT_EQ(select_variant(sample_bundle(), "encoder", inputs(8, 1)).variant, 0);
  EXPECT_EQ(select_variant(sample_bundle(), "encoder", inputs(1, 1)).variant, 1);
}

TEST(GuardsTest, NamesTheRangeAndHowToWidenIt) {
  EXPECT_EQ(problem(inputs(8, 600)),
            "encoder: ids has 600 in dimension 1 (seq), but this model was built for 1..512.\n"
            "Widen dims[\"seq\"] in //models:encoder and rebuild.");
  EXPECT_THAT(problem(inputs(0, 4)), HasSubstr("ids has 0 in dimension 0 (batch)"));
  EXPECT_THAT(problem(inputs(65, 4)), HasSubstr("built for 1..64"));
  EXPECT_THAT(problem(inputs(2, 4, -1)),
              HasSubstr("count is -1, but this model was built for 0 or more"));
  Bundle exported = sample_bundle();
  exported.target.clear();
  EXPECT_THAT(problem(inputs(65, 4), exported), HasSubstr("Export the model with a wider range"));
}

TEST(GuardsTest, NamesTheInputThatDiffers) {
  const std::pair<Inputs, const char*> cases[] = {
      {{}, "0 inputs were given, but this model takes 4 (ids, mask, count, scale)"},
      {replacing(0, GivenTensor{DType::kInt32, {2, 6}}),
       "ids is int32[2, 6], but this model was built for int64[batch, seq]"},
      {replacing(0, GivenTensor{DType::kInt64, {2}}), "ids is int64[2], but"},
      {replacing(0, Argument{Marker::kNone}), "ids is None, but"},
      {replacing(1, GivenTensor{DType::kBool, {3, 13}}),
       "mask has 3 in dimension 0 (batch), but ids has 2 in dimension 0 (batch)"},
      {replacing(1, GivenTensor{DType::kBool, {2, 12}}),
       "mask has 12 in dimension 1 (2*seq + 1), but ids has 6"},
      {replacing(2, Argument{Condition{1}}), "count is True, but"},
      {replacing(3, Argument{0.25}), "scale is 0.25, but this model was built for 0.5"},
      {inputs(2, 6, 4),
       "built for seq % count == 0, but ids has 6 in dimension 1 (seq) and count is 4"},
  };
  for (const auto& [given, message] : cases) EXPECT_THAT(problem(given), HasSubstr(message));
}

TEST(GuardsTest, BlamesTheSizeAndNotAFlagThatHasAVariant) {
  Bundle bundle = sample_bundle();
  Variant flagged = bundle.variants.back();
  flagged.signature.inputs[3].expected = Argument{0.25};
  bundle.variants.push_back(flagged);
  Inputs given = inputs(65, 4);
  given[3] = Argument{0.25};
  EXPECT_THAT(problem(given, bundle), HasSubstr("ids has 65 in dimension 0"));
}

TEST(GuardsTest, RefusesACallOnWhichAGuardHasNoValue) {
  EXPECT_THAT(problem(inputs(2, 6, 0)), HasSubstr("count is 0"));
  Bundle bundle = sample_bundle();
  bundle.variants[1].signature.guards.clear();
  EXPECT_EQ(select_variant(bundle, "encoder", inputs(8, 6, 0)).variant, 1);
}

TEST(GuardsTest, SolvesADerivedSize) {
  Bundle bundle = sample_bundle();
  bundle.variants.erase(bundle.variants.begin());
  Signature& signature = bundle.variants[0].signature;
  signature.inputs = {signature.inputs[1]};
  signature.guards.clear();
  const auto mask = [](int64_t size) { return Inputs{GivenTensor{DType::kBool, {2, size}}}; };
  EXPECT_EQ(select_variant(bundle, "encoder", mask(13)).symbols[1], 6);
  EXPECT_THAT(problem(mask(12), bundle), HasSubstr("which no whole number gives"));
  EXPECT_THAT(problem(mask(std::numeric_limits<int64_t>::max()), bundle),
              HasSubstr("seq in 1..512"));
}

TEST(GuardsTest, TellsZerosApartAndAcceptsNaN) {
  const auto problem_with = [](double expected, double given) {
    Bundle bundle = sample_bundle();
    bundle.variants[1].signature.inputs[3].expected = Argument{expected};
    return problem(replacing(3, Argument{given}), bundle);
  };
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(problem_with(kNaN, kNaN), "accepted");
  EXPECT_THAT(problem_with(0.0, -0.0), HasSubstr("scale is -0."));
}

}  // namespace
}  // namespace stoker::artifact
