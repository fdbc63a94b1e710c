// Weights, state, and what a caller passes and gets back.

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <thread>

#include "tests/client/runtime/fixture.h"
#include "tests/client/runtime/local_release.h"

namespace stoker::client {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ModelTest : public RuntimeTest {
 protected:
  // x[batch, 2] * scale[2], where `scale` is tied to `alias`, and a weight that nothing uses.
  artifact::Bundle scaling() {
    const Expr batch = b.symbol("batch", 0, 64);
    const BufferId x = b.input("x", floats({batch, 2}));
    const BufferId scale = b.weight({"scale", "alias"}, floats({2}));
    b.weight({"unused"}, floats({7}));
    const BufferId y = b.buffer(floats({batch, 2}));
    b.launch("aten.mul.Tensor",
             {b.kernel("const float* x, const float* s, float* y", "y[i] = x[i] * s[i % 2];",
                       {reads(x), reads(scale), fills(y)}, batch * 2)});
    return b.finish({whole(y)});
  }

  void increment(BufferId buffer, const Expr& count) {
    b.launch("aten.add_.Tensor", {b.kernel("float* x", "x[i] += 1;", {updates(buffer)}, count)});
  }

  const LoadOptions scale_{.weights = TensorMap{{"scale", tensor({2, 3})}}};
  const at::Tensor x_ = tensor({1, 2, 3, 4}).view({2, 2});
};

TEST_F(ModelTest, RunsEverySizeThatTheGuardsAdmit) {
  Model model = load(scaling(), scale_);
  EXPECT_EQ(values(model({x_})[0]), (Floats{2, 6, 6, 12}));
  EXPECT_EQ(values(model({x_.repeat({32, 1})})[0][63]), (Floats{6, 12}));
  EXPECT_EQ(model({x_.slice(0, 0, 0)})[0].sizes(), (c10::IntArrayRef{0, 2}));
  EXPECT_THAT(message_of<GuardError>([&] { model({x_.repeat({33, 1})}); }),
              AllOf(HasSubstr("net: x has 66"), HasSubstr("0..64")));
  EXPECT_THAT(message_of<GuardError>([&] { model({x_.to(c10::kInt)}); }), HasSubstr("int32"));
  EXPECT_THAT(message_of<GuardError>([&] { model({x_.to(c10::kMeta)}); }),
              HasSubstr("input x: it is on meta"));
  EXPECT_THAT(message_of<GuardError>([&] { model({x_.to_sparse()}); }), HasSubstr("sparse"));
}

TEST_F(ModelTest, TakesInputsOfAnyLayout) {
  Model model = load(scaling(), scale_);
  const at::Tensor misaligned = tensor({0, 1, 2, 3, 4}).slice(0, 1).view({2, 2});
  EXPECT_EQ(values(model({misaligned})[0]), (Floats{2, 6, 6, 12}));
  EXPECT_EQ(values(model({x_.t()})[0]), (Floats{2, 9, 4, 12}));
  EXPECT_EQ(values(model({tensor({5}).expand({2, 2})})[0]), (Floats{10, 15, 10, 15}));
  EXPECT_EQ(values(model({x_._neg_view()})[0]), (Floats{-2, -6, -6, -12}));
}

TEST_F(ModelTest, OutputsOutliveLaterCallsAndTheModel) {
  at::Tensor first;
  {
    Model model = load(scaling(), scale_);
    first = model({x_})[0];
    model({x_ * 10});
  }
  EXPECT_EQ(values(first), (Floats{2, 6, 6, 12}));
}

TEST_F(ModelTest, ThreadsShareAModel) {
  Model model = load(scaling(), scale_);
  std::vector<std::jthread> threads;
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([&, t] {
      const at::Tensor x = x_.repeat({t, 1}) * t;
      for (int i = 0; i < 20; ++i) EXPECT_EQ(values(model({x})[0]), values(x * tensor({2, 3})));
    });
  }
}

TEST_F(ModelTest, OwnsItsWeights) {
  const artifact::Bundle bundle = scaling();
  const at::Tensor scale = tensor({2, 3});
  write_tensors(path("w.safetensors"), {{"alias", scale}});
  Model from_file = load(bundle, {.weights = path("w.safetensors")});
  Model from_memory = load(bundle, {.weights = TensorMap{{"scale", scale}}});
  std::filesystem::resize_file(path("w.safetensors"), 0);
  scale.zero_();
  EXPECT_EQ(values(from_file({x_})[0]), (Floats{2, 6, 6, 12}));
  EXPECT_EQ(values(from_memory({x_})[0]), (Floats{2, 6, 6, 12}));
}

TEST_F(ModelTest, LoadsAPrewarmedReleaseOffline) {
  write_tensors(path("release.safetensors"), {{"scale", tensor({5, 7})}});
  add_to_local_store("search:v1", "ranker", scaling(), path("release.safetensors"));
  setenv("STOKER_OFFLINE", "1", /*overwrite=*/1);
  Model released = Model::load("stoker://search:v1/ranker", {.device = "sim"});
  Model tuned =
      Model::load("stoker://search:v1/ranker", {.weights = scale_.weights, .device = "sim"});
  const std::string refusal =
      message_of([] { Model::load("stoker://search:v2/ranker", {.device = "sim"}); });
  unsetenv("STOKER_OFFLINE");
  EXPECT_EQ(values(released({x_})[0]), (Floats{5, 14, 15, 28}));
  EXPECT_EQ(values(tuned({x_})[0]), (Floats{2, 6, 6, 12}));
  EXPECT_THAT(refusal, HasSubstr("Run `stoker prewarm default/search:v2"));
}

TEST_F(ModelTest, RefusesWeightsByName) {
  const artifact::Bundle bundle = scaling();
  const auto refusal = [&](const TensorMap& weights) {
    return message_of([&] { load(bundle, {.weights = weights}); });
  };
  EXPECT_THAT(refusal({}), HasSubstr("weights are missing: scale or alias."));
  EXPECT_THAT(refusal({{"scale", tensor({1, 2, 3})}}),
              HasSubstr("weight scale is float32[3], but the model was built for float32[2]"));
  EXPECT_THAT(refusal({{"alias", tensor({1, 2}).to(c10::kHalf)}}),
              HasSubstr("weight alias is float16[2]"));
  EXPECT_THAT(refusal({{"scale", tensor({1, 2})}, {"alias", tensor({1, 3})}}),
              HasSubstr("scale and alias differ"));
  EXPECT_EQ(refusal({{"scale", tensor({1, 2})}, {"alias", tensor({1, 2})}}), "no error");
}

TEST_F(ModelTest, RefusesUnknownDevicesAndLibraries) {
  const artifact::Bundle bundle = scaling();
  EXPECT_THAT(message_of([&] { load(bundle, {.libraries = {"no_such.so"}}); }),
              HasSubstr("no_such.so"));
  for (const char* device : {"cpu", "cuda:", "cuda:-1", "cuda:0x", ""}) {
    EXPECT_THAT(message_of<UsageError>([&] { Model::load(path("net.stk"), {.device = device}); }),
                HasSubstr("Use cuda, cuda:N or sim"));
  }
}

TEST_F(ModelTest, RefusesAGpuThatItHasNoImageFor) {
  setenv("STOKER_SIM_ARCH", "sm_90", /*overwrite=*/1);
  const std::string message = message_of([&] { load(scaling(), scale_); });
  unsetenv("STOKER_SIM_ARCH");
  EXPECT_THAT(message, HasSubstr("cubins for sm_80 and no PTX, but the device is sm_90"));
}

TEST_F(ModelTest, StateBelongsToAnInstanceAndIsSharedByItsVariants) {
  b.scalar_input("flag", {artifact::Condition{1}});
  const BufferId steps = b.weight({"steps"}, floats({1}), /*mutated=*/true);
  const BufferId cache = b.constant({10, 20}, /*mutated=*/true);
  increment(steps, 1);
  increment(cache, 2);
  artifact::Bundle bundle = b.finish({whole(steps), whole(cache)});
  bundle.variants.push_back(bundle.variants[0]);
  bundle.variants[1].signature.inputs[0].expected = Argument{artifact::Condition{0}};

  const at::Tensor given = tensor({5});
  Model model = load(bundle, {.weights = TensorMap{{"steps", given}}});
  Model other = load(bundle, {.weights = TensorMap{{"steps", given}}});
  const std::vector<at::Tensor> first = model({true});
  const std::vector<at::Tensor> second = model({false});
  EXPECT_EQ(values(first[1]), (Floats{11, 21}));
  EXPECT_EQ(values(second[0]), Floats{7});
  EXPECT_EQ(values(second[1]), (Floats{12, 22}));
  EXPECT_EQ(values(other({true})[0]), Floats{6});
  EXPECT_EQ(values(given), Floats{5});
  model.reset_state();
  const std::vector<at::Tensor> again = model({false});
  EXPECT_EQ(values(again[0]), Floats{6});
  EXPECT_EQ(values(again[1]), (Floats{11, 21}));
}

TEST_F(ModelTest, AFlagChoosesTheVariantOfLaterCalls) {
  const BufferId x = b.input("x", floats({2, 2}));
  b.scalar_input("self.both", {artifact::Condition{0}});
  const BufferId negated = negate(x, floats({2, 2}));
  artifact::Bundle bundle = b.finish({whole(negated)});
  bundle.variants.push_back(b.finish({whole(x), whole(negated)}).variants[0]);
  bundle.variants[1].signature.inputs[1].expected = Argument{artifact::Condition{1}};

  Model model = load(bundle);
  EXPECT_EQ(model.input_names(), std::vector<std::string>{"x"});
  EXPECT_EQ(model({x_}).size(), 1);
  model.set_flag("both", true);
  EXPECT_THAT(message_of<GuardError>([&] { model.set_flag("both", 0); }),
              HasSubstr("both is 0, but this model was built for False or True"));
  EXPECT_THAT(message_of<GuardError>([&] { model.set_flag("other", false); }),
              HasSubstr("other is no flag of this model, which has both"));
  const std::vector<at::Tensor> pair = model({x_});
  ASSERT_EQ(pair.size(), 2);
  EXPECT_EQ(values(pair[1]), (Floats{-1, -2, -3, -4}));
  model.set_flag("both", false);
  EXPECT_EQ(model({x_}).size(), 1);
}

TEST_F(ModelTest, WritesAndAliasesTheCallersTensorEvenThroughACopy) {
  const BufferId x = b.input("x", floats({2, 2}), /*mutated=*/true);
  increment(x, 4);
  Model model = load(b.finish({whole(x), window(x, {{2}, {1}, 2})}));
  const at::Tensor misaligned = tensor({0, 1, 2, 3, 4}).slice(0, 1).view({2, 2});
  for (const at::Tensor& input : {x_.clone(), x_.t().contiguous().t(), misaligned}) {
    const int64_t version = input._version();
    const std::vector<at::Tensor> outputs = model({input});
    EXPECT_EQ(values(input), (Floats{2, 3, 4, 5}));
    EXPECT_GT(input._version(), version);
    EXPECT_TRUE(outputs[0].is_same(input));
    outputs[1].zero_();
    EXPECT_EQ(values(input), (Floats{2, 3, 0, 0}));
  }
}

TEST_F(ModelTest, RefusesInputsThatOverlapAMutatedOne) {
  increment(b.input("x", floats({2}), /*mutated=*/true), 2);
  b.input("y", floats({2}));
  Model model = load(b.finish({}));
  const at::Tensor flat = x_.view({4});
  EXPECT_THAT(message_of<GuardError>([&] { model({flat.slice(0, 0, 2), flat.slice(0, 1, 3)}); }),
              HasSubstr("writes x, which shares memory with y"));
  EXPECT_THAT(message_of<GuardError>([&] { model({tensor({1}).expand({2}), x_[0]}); }),
              HasSubstr("whose elements share memory"));
  model({x_.select(1, 0), x_.select(1, 1)});
  EXPECT_EQ(values(x_), (Floats{2, 2, 4, 4}));
}

TEST_F(ModelTest, TakesAndReturnsScalars) {
  const Expr n = b.symbol("n", 0, 9);
  b.scalar_input("n", {n});
  b.scalar_input("mode", {std::string("fast")});
  Model model = load(
      b.finish({{n * 2}, {artifact::Condition{less(n, 3)}}, {0.5}, {artifact::Marker::kNone}}));
  const std::vector<Value> outputs = model.call(std::vector<Value>{4, "fast"});
  EXPECT_EQ(std::get<int64_t>(outputs[0]), 8);
  EXPECT_FALSE(std::get<bool>(outputs[1]));
  EXPECT_EQ(std::get<double>(outputs[2]), 0.5);
  EXPECT_TRUE(std::holds_alternative<std::monostate>(outputs[3]));
  EXPECT_EQ(values(model({1, "fast"})[0]), Floats{2});
  EXPECT_THAT(message_of<GuardError>([&] { model({1, "slow"}); }), HasSubstr("mode is \"slow\""));
}

TEST_F(ModelTest, IgnoresTheCallersGradientsAndAutocast) {
  const BufferId x = b.input("x", floats({2, 2}));
  Model model = load(b.finish({whole(
      b.call("aten.mm.default", {{"self", whole(x)}, {"mat2", whole(x)}}, floats({2, 2})))}));
  c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::AutocastCPU, false);
  const at::Tensor product = model({x_.clone().requires_grad_()})[0];
  c10::impl::tls_set_dispatch_key_excluded(c10::DispatchKey::AutocastCPU, true);
  EXPECT_FALSE(product.requires_grad());
  EXPECT_EQ(values(product), (Floats{7, 10, 15, 22}));
}

TEST_F(ModelTest, RaisesAKernelsFaultOnceAndNamesItsOperator) {
  const BufferId index = b.input("index", longs({1}));
  const BufferId divisor = b.input("divisor", longs({1}));
  b.launch("aten.embedding.default",
           {b.kernel("const long long* v, unsigned* e", "if (v[i] > 9) *e = 1;",
                     {reads(index), artifact::ErrorWordArgument{}}, 1)});
  b.launch("aten.floor_divide.default",
           {b.kernel("const long long* v, unsigned* e", "if (v[i] == 0) *e = 2;",
                     {reads(divisor), artifact::ErrorWordArgument{}}, 1)});
  Model model = load(b.finish({}));
  const auto call = [&](int64_t i, int64_t d) { model({at::tensor(i), at::tensor(d)}); };

  call(10, 1);
  EXPECT_THAT(message_of([&] { model.check(); }),
              HasSubstr("net: an index was out of range in aten.embedding.default at model.py:1."));
  call(1, 0);
  EXPECT_THAT(message_of([&] { call(1, 1); }),
              HasSubstr("divided by zero in aten.floor_divide.default at model.py:2."));
  call(1, 1);
  EXPECT_EQ(message_of([&] { model.check(); }), "no error");
}

}  // namespace
}  // namespace stoker::client
