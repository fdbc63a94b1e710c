// A short, repeatable run without sanitizers or coverage. tests/fuzz/run is the long form.
#include <gtest/gtest.h>

#include "artifact/error.h"
#include "artifact/file.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

bool accepts(const Target& target, const std::string& input) {
  const std::filesystem::path path = testing::TempDir() + "input";
  std::filesystem::remove(path);
  artifact::write_file(path, input);
  try {
    target.read(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void expect_only_errors(const Target& target, int count) {
  std::vector<std::string> parents = target.seeds();
  for (const std::string& seed : parents) ASSERT_TRUE(accepts(target, seed));
  Mutator mutator(1);
  int accepted = 0;
  for (int i = 0; i < count; ++i) {
    const std::string input = target.mutate(parents[mutator.below(parents.size())], mutator);
    if (!accepts(target, input)) continue;
    ++accepted;
    parents.push_back(input);
  }
  // Otherwise the changes stop at the first check, or change nothing that matters.
  EXPECT_GT(accepted, count / 20);
  EXPECT_LT(accepted, count - count / 20);
}

TEST(FuzzTest, Bundle) { expect_only_errors(bundle_target(), 600); }
TEST(FuzzTest, Expression) { expect_only_errors(expression_target(), 5000); }
TEST(FuzzTest, Pt2) { expect_only_errors(pt2_target(), 600); }
TEST(FuzzTest, Request) { expect_only_errors(request_target(), 2000); }
TEST(FuzzTest, Safetensors) { expect_only_errors(safetensors_target(), 3000); }

}  // namespace
}  // namespace stoker::fuzz
