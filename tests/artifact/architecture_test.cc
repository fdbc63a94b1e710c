#include "artifact/architecture.h"

#include "tests/artifact/refusal.h"

namespace stoker::artifact {
namespace {

TEST(ArchitectureTest, ReadsWhatPeopleType) {
  const std::pair<const char*, const char*> cases[] = {
      {"sm_90", "sm_90"},
      {"SM90", "sm_90"},
      {"90", "sm_90"},
      {"9.0", "sm_90"},
      {"compute_90", "sm_90"},
      {"8.0;9.0+PTX", "sm_80, sm_90"},
      {"sm_90, 8.0 90;sm_80\r\n", "sm_80, sm_90"},
      {"12.0,10.0f,9.0a,sm_90", "sm_90, sm_90a, sm_100f, sm_120"}};
  for (const auto& [text, meant] : cases) EXPECT_EQ(to_string(parse_architectures(text)), meant);
}

TEST(ArchitectureTest, RefusesTheRest) {
  for (const std::string text : {"9", "sm_", "H100", "sm_90b", "9.00", "-90", "99999999999", "a"}) {
    EXPECT_THAT(refusal<UsageError>([&] { parse_architectures("sm_80," + text); }),
                HasSubstr('"' + text + "\" is not a GPU architecture"));
  }
  EXPECT_THAT(refusal<UsageError>([] { parse_architectures(" ,"); }), HasSubstr("no GPU"));
}

std::string devices_for(const char* image, bool (Architecture::*runs_on)(Architecture) const) {
  std::vector<Architecture> devices = parse_architectures("75 80 86 89 90 100 103 120");
  std::erase_if(devices,
                [&](Architecture device) { return !(parse_architecture(image).*runs_on)(device); });
  return to_string(devices);
}

TEST(ArchitectureTest, KnowsWhichImageRunsWhere) {
  constexpr auto kCubin = &Architecture::cubin_runs_on;
  constexpr auto kPtx = &Architecture::ptx_runs_on;
  EXPECT_EQ(devices_for("sm_80", kCubin), "sm_80, sm_86, sm_89");
  EXPECT_EQ(devices_for("sm_86", kCubin), "sm_86, sm_89");
  EXPECT_EQ(devices_for("sm_89", kPtx), "sm_89, sm_90, sm_100, sm_103, sm_120");
  for (const auto runs_on : {kCubin, kPtx}) {
    EXPECT_EQ(devices_for("sm_90a", runs_on), "sm_90");
    EXPECT_EQ(devices_for("sm_100a", runs_on), "sm_100");
    EXPECT_EQ(devices_for("sm_100f", runs_on), "sm_100, sm_103");
  }
}

}  // namespace
}  // namespace stoker::artifact
