#include "compiler/graph/simplify.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "compiler/graph/dump.h"
#include "compiler/graph/index_map.h"
#include "compiler/graph/layout.h"

namespace stoker::compiler {
namespace {

const Expr kBatch = Expr::symbol(0);
const Expr kLength = Expr::symbol(1);
const Expr kHalf = floor_div(kLength + 1, 2);

Ranges sizes() { return Ranges(std::vector<artifact::Symbol>{{"batch", 1, 5}, {"length", 1, 9}}); }

using Point = std::map<SymbolId, int64_t>;

int64_t value_at(const Expr& expr, const Point& point) {
  return expr.substitute([&](SymbolId id) { return Expr(point.at(id)); }).constant_term();
}

class RandomIndices {
 public:
  explicit RandomIndices(unsigned seed) : random_(seed) {
    for (Expr& extent : shape) extent = size();
  }

  int64_t below(int64_t end) { return static_cast<int64_t>(random_() % end); }

  Expr size() {
    const Expr choices[] = {1, 2, 3, 4, 8, kBatch, kLength, kHalf, kLength * 4, kBatch * kLength};
    return choices[below(std::size(choices))];
  }

  // Sums of coordinates and strides are where the simplifier has most to do, so they come often.
  Expr index(int depth) {
    if (depth == 0) return below(4) == 0 ? size() : axis(below(3));
    const Expr a = index(depth - 1);
    switch (below(10)) {
      case 0:
      case 1:
        return floor_div(a, size() * size());
      case 2:
      case 3:
        return mod(a, size());
      case 4:
        return a - index(depth - 1) + below(5);
      case 5:
        return below(2) == 0 ? min(a, index(0)) : max(a, index(0));
      case 6:
        return below(2) == 0 ? less(a, index(depth - 1)) : equal(a, index(0));
      case 7: {
        const Expr n = size();
        return floor_div(a, n) * n * (1 + below(2)) + mod(a, n);
      }
      default: {
        const int64_t inner = below(3);
        return a * shape[inner] + axis(inner);
      }
    }
  }

  Point point() {
    Point point{{0, 1 + below(5)}, {1, 1 + below(9)}};
    for (size_t n = 0; n < shape.size(); ++n) {
      const int64_t extent = value_at(shape[n], point);
      point[*axis(n).as_symbol()] = below(2) == 0 ? below(extent) : below(2) * (extent - 1);
    }
    return point;
  }

  Shape shape{0, 0, 0};

 private:
  std::mt19937 random_;
};

TEST(SimplifyTest, KeepsValuesAndBoundsHold) {
  for (unsigned seed = 0; seed < 4000; ++seed) {
    RandomIndices random(seed);
    const Ranges ranges = sizes().over(random.shape);
    const Expr index = random.index(1 + static_cast<int>(seed % 4));
    const Expr simple = simplify(index, ranges);
    const Interval bounds = ranges.bounds(index);
    for (int trial = 0; trial < 10; ++trial) {
      const Point point = random.point();
      const int64_t value = value_at(index, point);
      ASSERT_EQ(value_at(simple, point), value) << dump(index) << " became " << dump(simple);
      ASSERT_TRUE(bounds.low <= value && value <= bounds.high) << dump(index);
      ASSERT_TRUE(value >= 0 || !ranges.proves_non_negative(index)) << dump(index);
    }
  }
}

TEST(SimplifyTest, AReshapeAndItsInverseCancel) {
  for (const Shape& shape : {Shape{kBatch, kLength, 12, 32}, Shape{kBatch, 3, kHalf, kHalf}}) {
    Ranges ranges = sizes();
    ranges.set_extent(kRow, artifact::product(shape));
    const std::vector<Expr> coordinates = simplify(unflatten(Expr::symbol(kRow), shape), ranges);
    EXPECT_EQ(dump(simplify(offset_of(coordinates, artifact::contiguous_strides(shape)), ranges)),
              "row");

    const Shape flat{artifact::product(shape)};
    const IndexMap back = compose(reshape_map(shape, flat), reshape_map(flat, shape));
    EXPECT_EQ(simplify(back.index, sizes().over(shape)), identity_map(shape).index);
  }
}

TEST(SimplifyTest, LanesDropOutOfDivisionsAndTests) {
  Ranges ranges = sizes();
  ranges.set_extent(kRow, kLength * 96);
  ranges.set_extent(kLane, 4);
  const Expr element = Expr::symbol(kRow) * 4 + Expr::symbol(kLane);
  EXPECT_EQ(dump(simplify(floor_div(element, 384), ranges)), "row // 96");
  EXPECT_EQ(dump(simplify(mod(element, 384), ranges)), "lane + 4*(row % 96)");
  EXPECT_EQ(dump(simplify(less(element, 64), ranges)), "row <= 15");
}

TEST(LayoutTest, SplitHeadsAreStridesButMergedOnesAreNot) {
  const Shape tokens{kBatch, kLength, 8};
  const Shape heads{kBatch, kLength, 2, 4};
  const IndexMap split =
      compose(reshape_map(tokens, heads), permute_map(heads, std::vector{0, 2, 1, 3}));
  const Shape strides = artifact::contiguous_strides(tokens);
  const std::optional<artifact::View> view = strided_view(split, strides, sizes());
  ASSERT_TRUE(view);
  EXPECT_EQ(view->strides, (Shape{kLength * 8, 4, 8, 1}));
  EXPECT_FALSE(strided_view(compose(split, reshape_map(split.shape, tokens)), strides, sizes()));
}

}  // namespace
}  // namespace stoker::compiler
