#include "compiler/nvrtc/build_id.h"

#include <gtest/gtest.h>

namespace stoker::compiler {
namespace {

TEST(BuildId, OurOwnInMemoryIsThatOfOurFile) {
  constexpr size_t kSha1Digits = 40;
  EXPECT_EQ(own_build_id().size(), kSha1Digits);
  EXPECT_EQ(own_build_id(), build_id("/proc/self/exe"));
}

}  // namespace
}  // namespace stoker::compiler
