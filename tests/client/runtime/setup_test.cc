// Steps that run once, at load.

#include <torch/library.h>

#include <algorithm>

#include "tests/client/runtime/fixture.h"

namespace stoker::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> operands;
std::vector<int64_t> live_at_each_call;

int64_t live_operands() {
  return std::ranges::count_if(operands, [](const auto& storage) { return !storage.expired(); });
}

at::Tensor twice(const at::Tensor& x) {
  operands.push_back(x.storage().getWeakStorageImpl());
  live_at_each_call.push_back(live_operands());
  return x * 2;
}

TORCH_LIBRARY(setup_test, library) { library.def("twice", twice); }

class SetupTest : public RuntimeTest {
 protected:
  SetupTest() {
    operands.clear();
    live_at_each_call.clear();
  }

  BufferId twice(BufferId source) {
    return b.call("setup_test.twice.default", {{"_0", whole(source)}}, pair_);
  }

  BufferId add(BufferId x, BufferId y) {
    return b.call("aten.add.Tensor", {{"self", whole(x)}, {"other", whole(y)}}, pair_);
  }

  // Gives the first variant for `true`, and the second for `false`.
  static artifact::Bundle either(artifact::Bundle first, const artifact::Bundle& second) {
    first.variants.push_back(second.variants[0]);
    first.variants[1].signature.inputs[0].expected = Argument{artifact::Condition{0}};
    return first;
  }

  // Not contiguous, so that the model must copy it to the device.
  static at::Tensor strided(float first, float second) {
    return tensor({first, 0, second, 0}).slice(0, 0, 4, 2);
  }

  const TensorType pair_ = floats({2});
  const LoadOptions weights_{.weights = TensorMap{{"v", strided(1, 2)}, {"w", strided(10, 20)}}};
};

TEST_F(SetupTest, RunsOnceAndKeepsOnlyWhatCallsUse) {
  const BufferId x = b.input("x", pair_);
  const BufferId v = b.weight({"v"}, pair_);
  const BufferId w = b.weight({"w"}, pair_);
  const BufferId doubled_v = twice(v);
  const BufferId folded = add(doubled_v, twice(w));
  b.end_setup();
  const auto model = instance(b.finish({whole(add(x, folded)), whole(folded)}), weights_);
  EXPECT_THAT(live_at_each_call, ElementsAre(1, 1));
  EXPECT_EQ(live_operands(), 0);
  EXPECT_EQ(model->parameters().resident_bytes(), 2 * sizeof(float));

  for (int i = 0; i < 2; ++i) {
    const std::vector<Value> outputs = model->call({{tensor({1, 1})}}).outputs;
    EXPECT_EQ(values(outputs[0]), (Floats{23, 45}));
    EXPECT_EQ(values(outputs[1]), (Floats{22, 44}));
    to_tensor(outputs[1]).zero_();
  }
  EXPECT_EQ(operands.size(), 2);
}

TEST_F(SetupTest, KeepsItsOwnCopyOfAWeightThatCallsUseToo) {
  const BufferId v = b.weight({"v"}, pair_);
  const BufferId same =
      b.call("aten.alias.default", {{"self", whole(b.weight({"w"}, pair_))}}, pair_);
  const BufferId doubled = twice(v);
  b.end_setup();
  const at::Tensor given = tensor({1, 2});
  Model model = load(b.finish({whole(add(add(v, doubled), same))}),
                     {.weights = TensorMap{{"v", given}, {"w", given}}});
  given.zero_();
  EXPECT_EQ(values(model({})[0]), (Floats{4, 8}));
}

TEST_F(SetupTest, VariantsShareEqualResultsAndNoOthers) {
  b.scalar_input("flag", {artifact::Condition{1}});
  const BufferId v = b.weight({"v"}, pair_);
  const BufferId w = b.weight({"w"}, pair_);
  const auto put = [&](BufferId source, BufferId joined, int offset) {
    b.call("aten.copy_.default",
           {{"self", window(joined, {{2}, {1}, offset}), true}, {"src", whole(source)}});
  };
  const auto variant = [&](bool swapped) {
    const BundleBuilder start = b;
    if (swapped) b.buffer(pair_);  // so that the variants number their buffers differently
    const BufferId doubled = twice(v);
    const BufferId joined = b.buffer(floats({4}));
    put(v, joined, swapped ? 2 : 0);
    put(w, joined, swapped ? 0 : 2);
    b.end_setup();
    return std::exchange(b, start).finish({whole(doubled), whole(joined)});
  };
  const auto model = instance(either(variant(false), variant(true)), weights_);
  EXPECT_EQ(operands.size(), 1);
  EXPECT_EQ(model->parameters().resident_bytes(), (2 + 4 + 4) * sizeof(float));
  EXPECT_EQ(values(model->call({{false}}).outputs[0]), (Floats{2, 4}));
  EXPECT_EQ(values(model->call({{true}}).outputs[1]), (Floats{1, 2, 10, 20}));
  EXPECT_EQ(values(model->call({{false}}).outputs[1]), (Floats{10, 20, 1, 2}));
}

TEST_F(SetupTest, AWeightThatAnotherVariantWritesIsNotFolded) {
  b.scalar_input("flag", {artifact::Condition{1}});
  BundleBuilder writer = b;
  writer.call("aten.neg_.default", {{"self", whole(writer.weight({"v"}, pair_, true)), true}});
  const BufferId doubled = twice(b.weight({"v"}, pair_));
  b.end_setup();
  Model model = load(either(b.finish({whole(doubled)}), writer.finish({{Expr(0)}})), weights_);
  EXPECT_EQ(values(model({true})[0]), (Floats{2, 4}));
  model({false});
  EXPECT_EQ(values(model({true})[0]), (Floats{-2, -4}));
}

TEST_F(SetupTest, AKernelsFaultIsRaisedAtLoad) {
  const BufferId v = b.weight({"v"}, pair_);
  const BufferId y = b.buffer(pair_);
  b.launch("aten.index.Tensor",
           {b.kernel("const float* v, float* y, unsigned* e", "y[i] = 0; if (v[i] > 1) *e = 1;",
                     {reads(v), fills(y), artifact::ErrorWordArgument{}}, 2)});
  b.end_setup();
  EXPECT_THAT(message_of([&] { load(b.finish({whole(y)}), weights_); }),
              HasSubstr("out of range in aten.index.Tensor at model.py:1"));
}

}  // namespace
}  // namespace stoker::client
