#include "cli/fleet/tally.h"

#include <gtest/gtest.h>

#include "artifact/error.h"

namespace stoker::cli {
namespace {

size_t needed(const char* quorum, size_t nodes) { return Quorum::parse(quorum).out_of(nodes); }

TEST(Quorum, RoundsAShareUp) {
  EXPECT_EQ(needed("95%", 10), 10);
  EXPECT_EQ(needed("95%", 20), 19);
  EXPECT_EQ(needed("95%", 21), 20);
  EXPECT_EQ(needed("99.9%", 10'000), 9990);
  EXPECT_EQ(needed("7%", 100), 7);  // 0.07 * 100 is above 7 in floating point.
  EXPECT_EQ(needed("100%", 3), 3);
}

TEST(Quorum, IsNeverMetByNobody) {
  EXPECT_EQ(needed("100%", 0), 1);
  EXPECT_EQ(needed("0.000001%", 5), 1);
}

TEST(Quorum, MayBeANumberOfNodesThatHaveYetToJoin) {
  EXPECT_EQ(needed("8", 2), 8);
  EXPECT_EQ(needed("8", 200), 8);
}

TEST(Quorum, RefusesWhatCouldBeMisread) {
  for (const char* text :
       {"", "%", "0", "0%", "0.95", "101%", "-5%", "-1", "nan%", "95%%", "all"}) {
    EXPECT_THROW(Quorum::parse(text), UsageError) << text;
  }
}

}  // namespace
}  // namespace stoker::cli
