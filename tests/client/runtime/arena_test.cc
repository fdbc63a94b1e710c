#include "client/runtime/arena.h"

#include <gtest/gtest.h>

#include <random>

#include "client/runtime/out_forms.h"
#include "tests/client/runtime/bundle_builder.h"

namespace stoker::client {
namespace {

class ArenaTest : public testing::Test {
 protected:
  BufferId step(const std::vector<BufferId>& operands, const Expr& elements) {
    const BufferId result = b.buffer(floats({elements}));
    artifact::KernelChoice kernel{.arguments = {fills(result)}};
    for (const BufferId operand : operands) kernel.arguments.emplace_back(reads(operand));
    b.launch("step", {kernel});
    return result;
  }

  // The first symbol is `n`, and any other depends on data.
  static ArenaLayout layout_of(const artifact::Bundle& bundle, int64_t n = 0) {
    const artifact::Variant& variant = bundle.variants[0];
    SizeTable table;
    const ArenaPlanner planner(variant.plan, table);
    Sizes sizes(table, variant.signature, {.symbols = {n, 0}, .bound = {true, false}});
    sizes.evaluate_ahead();
    return planner.plan(sizes);
  }

  BundleBuilder b;
};

TEST_F(ArenaTest, AChainNeedsRoomForItsLargestPairAtEachSize) {
  const Expr n = b.symbol("n", 0, 1 << 20);
  BufferId last = b.input("x", floats({n}));
  for (const Expr& elements : {n, n * 4, n, Expr(640), n * 4, n}) last = step({last}, elements);
  const artifact::Bundle bundle = b.finish({whole(last)});
  EXPECT_EQ(layout_of(bundle, 0).size, 4 * 640);
  EXPECT_EQ(layout_of(bundle, 64).size, 4 * (640 + 4 * 64));
  EXPECT_EQ(layout_of(bundle, 1024).size, 4 * 5 * 1024);
}

TEST_F(ArenaTest, LeavesOutWhatMustHaveMemoryOfItsOwn) {
  b.symbol("n", 0, 9);
  const Expr found = b.symbol("found", 0, 9);
  const BufferId folded = step({b.weight({"w"}, floats({8}))}, 8);
  b.end_setup();
  const BufferId inside = step({folded}, 8);
  const BufferId allocated = b.call("aten.relu.default", {{"self", whole(inside)}}, floats({8}));
  const BufferId lent = step({allocated}, 8);
  b.call("mine.keep.default", {{"x", whole(lent)}});
  const BufferId output = step({step({lent}, found)}, 8);
  const ArenaLayout layout = layout_of(b.finish({whole(output)}));
  for (BufferId buffer = 0; buffer <= output; ++buffer) {
    EXPECT_EQ(layout.places[buffer].size, buffer == inside ? 32 : 0) << buffer;
  }
}

TEST_F(ArenaTest, HoldsTheResultOfAProductWhoseRowsAreEvenlySpaced) {
  const Expr n = b.symbol("n", 1, 9);
  const BufferId x = b.input("x", floats({n, 3, 4}));
  const BufferId w = b.weight({"w"}, floats({4, 4}));
  const auto linear = [&](const Argument& input, const artifact::Shape& shape) {
    return b.library("aten.linear.default", {{"input", input}, {"weight", whole(w)}},
                     floats(shape));
  };
  const BufferId dense = linear(whole(x), {n, 3, 4});
  const BufferId sliced = linear(window(x, {{n, 1, 4}, {12, 4, 1}}), {n, 1, 4});
  const BufferId transposed = linear(window(x, {{3, n, 4}, {4, 12, 1}}), {3, n, 4});
  artifact::Bundle bundle = b.finish({});
  use_out_forms(bundle.variants[0].plan);
  const ArenaLayout layout = layout_of(bundle, 2);
  EXPECT_EQ(layout.places[dense].size, 96);
  EXPECT_EQ(layout.places[sliced].size, 32);
  EXPECT_EQ(layout.places[transposed].size, 0);
}

TEST_F(ArenaTest, BuffersThatAreLiveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 60; ++trial) {
    b = {};
    std::vector<BufferId> made = {step({}, 1)};
    for (int i = 0; i < 30; ++i) {
      made.push_back(step({made.back(), made[random() % made.size()]}, 1 + random() % 1000));
    }
    const artifact::Bundle bundle = b.finish({});
    const ArenaLayout layout = layout_of(bundle);
    // Each byte remembers the buffer that was written there last.
    std::vector<BufferId> memory(layout.size, -1);
    for (const artifact::Step& launch : bundle.variants[0].plan.steps) {
      bool is_result = true;
      for_each_buffer(launch, [&](BufferId buffer) {
        const auto [offset, size] = layout.places[buffer];
        ASSERT_TRUE(size > 0 && offset % 256 == 0 && offset + size <= layout.size);
        const auto bytes = std::span(memory).subspan(offset, size);
        if (std::exchange(is_result, false)) std::ranges::fill(bytes, buffer);
        ASSERT_EQ(std::count(bytes.data(), bytes.data() + size, buffer), size) << trial;
      });
    }
  }
}

}  // namespace
}  // namespace stoker::client
