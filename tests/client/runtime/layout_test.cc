#include "client/runtime/layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace stoker::client {
namespace {

std::vector<int64_t> places(const Layout& layout) {
  std::vector<int64_t> all = {layout.offset};
  for (size_t axis = 0; axis < layout.sizes.size(); ++axis) {
    std::vector<int64_t> next;
    for (const int64_t place : all) {
      for (int64_t i = 0; i < layout.sizes[axis]; ++i) {
        next.push_back(place + i * layout.strides[axis]);
      }
    }
    all = next;
  }
  return all;
}

Layout random_layout(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
  Layout layout{.offset = below(10)};
  for (int64_t rank = below(4); rank > 0; --rank) {
    layout.sizes.push_back(below(5));
    layout.strides.push_back(below(9));
  }
  return layout;
}

TEST(LayoutTest, AgreesWithListingEveryElement) {
  std::mt19937 random(1);
  for (int round = 0; round < 20000; ++round) {
    const Layout a = random_layout(random);
    const Layout b = random_layout(random);
    const std::vector<int64_t> in_a = places(a);
    const std::vector<int64_t> in_b = places(b);
    const std::set<int64_t> distinct(in_a.begin(), in_a.end());

    std::set<int64_t> covered;
    for_each_run(a, [&](int64_t offset, int64_t length) {
      for (int64_t i = 0; i < length; ++i) covered.insert(offset + i);
    });
    ASSERT_EQ(covered, distinct);
    ASSERT_TRUE(may_overlap_itself(a) || distinct.size() == in_a.size());
    ASSERT_TRUE(may_overlap(a, b) || std::ranges::find_first_of(in_a, in_b) == in_a.end());

    if (!distinct.empty() && *distinct.rbegin() >= std::ssize(in_b)) continue;
    if (const std::optional<Layout> view = view_of_original(a, b)) {
      std::vector<int64_t> expected;
      for (const int64_t place : in_a) expected.push_back(in_b[place]);
      ASSERT_EQ(places(*view), expected);
    }
  }
}

TEST(LayoutTest, TellsOrdinarySlicesApart) {
  EXPECT_FALSE(may_overlap({{4}, {1}, 0}, {{4}, {1}, 4}));
  EXPECT_FALSE(may_overlap({{3, 2}, {4, 1}, 2}, {{3, 2}, {4, 1}, 0}));
  EXPECT_FALSE(may_overlap_itself({{3, 2}, {1, 4}, 0}));
}

TEST(LayoutTest, ViewsATransposedOriginalWhereStridesCan) {
  const Layout transposed{{2, 3}, {1, 2}, 5};
  EXPECT_EQ(view_of_original({{3}, {1}, 3}, transposed), (Layout{{3}, {2}, 6}));
  EXPECT_EQ(view_of_original({{6}, {1}, 0}, transposed), std::nullopt);
}

}  // namespace
}  // namespace stoker::client
