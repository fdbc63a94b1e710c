// Streams, devices, CUDA graphs and warming up.

#include <ATen/CPUGeneratorImpl.h>

#include <thread>

#include "client/driver/simulator.h"
#include "tests/client/runtime/fixture.h"

namespace stoker::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StreamsTest : public RuntimeTest {
 protected:
  // (x @ w).cumsum(1), through kernels, a product and a fallback. The second output views the
  // first.
  artifact::Bundle layer(int64_t min_rows = 1, int64_t max_rows = 100) {
    const TensorType type = floats({b.symbol("rows", min_rows, max_rows), 2});
    const BufferId x = b.input("x", type);
    const BufferId w = b.constant({1, 2, 3, 4});
    const BufferId product =
        b.library("aten.mm.default",
                  {{"self", whole(negate(x, type))}, {"mat2", window(w, {{2, 2}, {2, 1}})}}, type);
    const BufferId sums =
        b.call("aten.cumsum.default", {{"self", whole(product)}, {"dim", {Expr(1)}}}, type);
    const BufferId y = negate(sums, type);
    return b.finish({whole(y), window(y, {{2}, {1}})});
  }

  static Floats expected(const at::Tensor& x) {
    return values(x.mm(tensor({1, 2, 3, 4}).view({2, 2})).cumsum(1));
  }

  // It adds its input to its state, and returns the negated state.
  artifact::Bundle accumulator() {
    const BufferId x = b.input("x", floats({2}));
    const BufferId total = b.constant({0, 0}, /*mutated=*/true);
    b.launch("aten.add_.Tensor", {b.kernel("const float* x, float* t", "t[i] += x[i] + 1;",
                                           {reads(x), updates(total)}, 2)});
    return b.finish({whole(negate(total, floats({2})))});
  }

  // A tensor at an address that no earlier one had.
  at::Tensor fresh(int64_t rows) {
    const auto start = static_cast<float>(kept_.size());
    return kept_.emplace_back(tensor({start, 1}).repeat({rows, 1}));
  }

  // Checks the result, and says whether it came from a graph.
  static bool call(Instance& model, const at::Tensor& x) {
    const Instance::Outcome outcome = model.call({{x}});
    EXPECT_EQ(values(outcome.outputs[0]), expected(x));
    return outcome.replayed;
  }

  const LoadOptions graphs_{.cuda_graphs = true};
  std::vector<at::Tensor> kept_;
};

TEST_F(StreamsTest, ACallIsOnTheCallersStream) {
  const auto model = instance(layer());
  const Stream first(model->backend().device());
  const Stream second(model->backend().device());
  const auto call_on = [&](const Stream& stream, const Value& x) {
    const simulator::LibraryStreamScope current(stream.handle());
    return model->call({&x, 1}).outputs[0];
  };
  const Value y = call_on(first, fresh(1));
  call_on(second, fresh(1));
  EXPECT_THAT(message_of([&] { call_on(second, y); }), HasSubstr("wrong stream"));
  synchronize(model->backend().device(), first.handle());
  EXPECT_EQ(values(call_on(second, y)), expected(to_tensor(y)));
}

TEST_F(StreamsTest, ModelsOnSeveralGpusFeedEachOther) {
  const artifact::Bundle bundle = layer();
  const auto first = instance(bundle);
  const auto second = instance(bundle, {.device = "sim:1", .cuda_graphs = true});
  const auto third = instance(bundle, {.device = "sim:1"});
  EXPECT_NE(first->backend().device().ordinal(), second->backend().device().ordinal());
  at::Tensor x = fresh(1);
  for (Instance* model : {&*first, &*second, &*third, &*second, &*first, &*second}) {
    const at::Tensor y = to_tensor(model->call({{x}}).outputs[0]);
    EXPECT_EQ(values(y), expected(x));
    x = y;
  }
  EXPECT_THAT(message_of([&] { instance(bundle, {.device = "sim:16"}); }), HasSubstr("0 to 15"));
}

TEST_F(StreamsTest, ThreadsOnTheirOwnStreamsShareAModel) {
  const artifact::Bundle bundle = layer();
  for (const bool cuda_graphs : {false, true}) {
    const auto model = instance(bundle, {.cuda_graphs = cuda_graphs});
    std::vector<std::jthread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([&, t] {
        const Stream stream(model->backend().device());
        const simulator::LibraryStreamScope current(stream.handle());
        bool replayed = false;
        for (int i = 0; i < 30; ++i) {
          replayed = call(*model, tensor({float(t), float(i)}).repeat({1 + i % 3, 1}));
          if (t == 0) model->check();  // which would spoil another thread's capture
        }
        EXPECT_TRUE(cuda_graphs || !replayed);
      });
    }
    threads.clear();
    call(*model, fresh(1));
    EXPECT_EQ(call(*model, fresh(1)), cuda_graphs);
  }
}

TEST_F(StreamsTest, StreamsTakeTurnsWithTheState) {
  const artifact::Bundle bundle = accumulator();
  for (const bool cuda_graphs : {false, true}) {
    const auto model = instance(bundle, {.cuda_graphs = cuda_graphs});
    const Stream streams[] = {Stream(model->backend().device()), Stream(model->backend().device())};
    const at::Tensor x = tensor({0, 1});
    for (float count = 1; count <= 5; ++count) {
      const simulator::LibraryStreamScope current(streams[int(count) % 2].handle());
      const Instance::Outcome outcome = model->call({{x}});
      EXPECT_EQ(values(outcome.outputs[0]), (Floats{-count, -2 * count}));
      EXPECT_EQ(outcome.replayed, cuda_graphs && count > 2);
    }
    model->reset_state();
    EXPECT_EQ(values(model->call({{x}}).outputs[0]), (Floats{-1, -2}));
  }
}

TEST_F(StreamsTest, AShapeIsReplayedFromItsThirdCallAndOutputsStayTheCallers) {
  const auto model = instance(layer(), graphs_);
  std::vector<bool> replayed;
  for (const int rows : {2, 3, 2, 2, 3, 3, 4}) replayed.push_back(call(*model, fresh(rows)));
  EXPECT_THAT(replayed, ElementsAre(false, false, false, true, false, true, false));

  const at::Tensor x = fresh(2);
  const std::vector<Value> outputs = model->call({{x}}).outputs;
  EXPECT_TRUE(call(*model, fresh(2).t().contiguous().t()));
  EXPECT_EQ(values(outputs[0]), expected(x));
  EXPECT_TRUE(to_tensor(outputs[1]).is_alias_of(to_tensor(outputs[0])));
}

TEST_F(StreamsTest, AnInputThatNeverMovesIsReadInPlaceUntilItDoes) {
  const auto model = instance(layer(), graphs_);
  const at::Tensor x = fresh(2);
  std::vector<bool> replayed;
  for (int i = 0; i < 3; ++i) replayed.push_back(call(*model, x.add_(1)));
  for (int i = 0; i < 2; ++i) replayed.push_back(call(*model, fresh(2)));
  EXPECT_THAT(replayed, ElementsAre(false, false, true, false, true));
}

TEST_F(StreamsTest, AReplayWritesTheCallersTensorAndRaisesFaults) {
  const BufferId x = b.input("x", floats({1, 2}), /*mutated=*/true);
  b.launch("aten.add_.Tensor", {b.kernel("float* x, unsigned* e", "if (++x[i] < 0) *e = 1;",
                                         {updates(x), artifact::ErrorWordArgument{}}, 2)});
  const auto model = instance(b.finish({whole(x)}), graphs_);
  for (float i = 0; i < 4; ++i) {
    const at::Tensor given = fresh(1);
    const Instance::Outcome outcome = model->call({{given}});
    EXPECT_EQ(outcome.replayed, i >= 2);
    EXPECT_EQ(values(given), (Floats{i + 1, 2}));
    EXPECT_TRUE(to_tensor(outcome.outputs[0]).is_same(given));
  }
  EXPECT_TRUE(model->call({{fresh(1) - tensor({9, 0})}}).replayed);
  EXPECT_THAT(message_of([&] { model->check(); }), HasSubstr("out of range"));
}

TEST_F(StreamsTest, AReplayIsCheckedAsStrictlyAsACall) {
  const TensorType type = floats({1, 2});
  const BufferId x = b.input("x", type);
  const BufferId some = b.buffer(type);
  b.launch("some", {b.kernel("const float* x, float* y", "if (x[i] >= 0) y[i] = x[i];",
                             {reads(x), updates(some)}, 2)});
  const auto model = instance(b.finish({whole(negate(some, type))}), graphs_);
  for (int i = 0; i < 3; ++i) model->call({{fresh(1)}});
  EXPECT_THAT(message_of([&] { model->call({{-fresh(1)}}); }),
              testing::AllOf(HasSubstr("replay a graph"), HasSubstr("never-written")));
  EXPECT_TRUE(model->call({{fresh(1)}}).replayed);
}

TEST_F(StreamsTest, GraphsAreBoundedInNumber) {
  const auto model = instance(layer(), graphs_);
  for (size_t rows = 1; rows <= Graphs::kCapacity + 2; ++rows) {
    for (int i = 0; i < 2; ++i) call(*model, fresh(rows));
    EXPECT_EQ(call(*model, fresh(rows)), rows <= Graphs::kCapacity);
  }
  EXPECT_TRUE(call(*model, fresh(1)));
}

TEST_F(StreamsTest, PlansThatCannotBeCapturedJustRun) {
  const Expr count = b.symbol("count", 0, 9);
  const BufferId x = b.input("x", floats({1, 2}));
  const BundleBuilder start = b;
  const auto fourth_result = [&](BufferId result) {
    const auto model = instance(std::exchange(b, start).finish({whole(result)}), graphs_);
    model->warmup();
    for (int i = 0; i < 3; ++i) EXPECT_FALSE(model->call({{fresh(1)}}).replayed);
    return to_tensor(model->call({{tensor({0, 7}).view({1, 2})}}).outputs[0]);
  };
  EXPECT_EQ(values(fourth_result(
                b.call("aten.nonzero.default", {{"self", whole(x)}}, longs({count, 2})))),
            (Floats{0, 1}));
  EXPECT_EQ(
      fourth_result(b.call("aten.rand_like.default", {{"self", whole(x)}}, floats({1, 2}))).numel(),
      2);

  const BufferId y = b.buffer(floats({1, 2}));
  const artifact::Program arm{1, {{floats({1, 2}), {2, 1}}}, {}, {whole(0)}};
  b.branch({.predicate = window(x, {{}, {}, 1}),
            .operands = {{x}},
            .arms = {arm, arm},
            .results = {artifact::BufferResult{y}}});
  EXPECT_EQ(values(fourth_result(y)), (Floats{0, 7}));
}

TEST_F(StreamsTest, AFailedCaptureCostsNoResultAndIsNotTriedAgain) {
  static int attempts = 0;
  struct FullRecorder : Recorder {
    size_t record(StreamWork) override {
      throw Error("out of memory " + std::to_string(++attempts));
    }
    void replay(size_t, StreamHandle) override { ADD_FAILURE(); }
  };
  struct FullBackend : Backend {
    FullBackend() : Backend(simulator::device({8, 0}), c10::kCPU) {}
    void enter(StreamWork work) const override {
      const ContextScope context(device());
      work(nullptr);
    }
    std::unique_ptr<Recorder> make_recorder() const override {
      return std::make_unique<FullRecorder>();
    }
    std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const override {
      return std::make_shared<unsigned[]>(count);
    }
  };
  const BufferId x = b.input("x", floats({1, 2}));
  const BufferId y =
      b.call("aten.cumsum.default", {{"self", whole(x)}, {"dim", {Expr(1)}}}, floats({1, 2}));
  Instance model(b.finish({whole(y)}), "net", graphs_, std::make_unique<FullBackend>());
  for (float i = 0; i < 4; ++i) {
    EXPECT_EQ(values(model.call({{fresh(1)}}).outputs[0]), (Floats{i, i + 1}));
  }
  EXPECT_EQ(attempts, 1);
}

TEST_F(StreamsTest, TheCallerCanCaptureACall) {
  const auto model = instance(layer(), graphs_);
  const at::Tensor x = model->backend().copy(fresh(2), {2, 1}).tensor;
  const std::unique_ptr<Recorder> recorder = model->backend().make_recorder();
  model->backend().enter([&](StreamHandle stream) {
    for (int i = 0; i < 3; ++i) {
      Instance::Outcome outcome;
      const size_t graph = recorder->record([&](StreamHandle) { outcome = model->call({{x}}); });
      x.add_(1);
      recorder->replay(graph, stream);
      EXPECT_FALSE(outcome.replayed);
      EXPECT_EQ(values(outcome.outputs[0]), expected(x));
    }
  });
}

TEST_F(StreamsTest, WarmingUpCapturesHotShapes) {
  const auto model = instance(layer(3, 3), graphs_);
  model->warmup();
  EXPECT_TRUE(call(*model, fresh(3)));
}

TEST_F(StreamsTest, WarmingUpStopsAtACheckThatItsSizesFail) {
  const Expr n = b.symbol("n", 1, 9);
  const BufferId x = b.input("x", floats({n}));
  b.check(less(3, n));
  Model model = load(b.finish({whole(negate(x, floats({4})))}));
  EXPECT_EQ(message_of([&] { model.warmup(); }), "no error");
  EXPECT_EQ(values(model({tensor({1, 2, 3, 4})})[0]), (Floats{-1, -2, -3, -4}));
}

TEST_F(StreamsTest, WarmingUpLeavesTheStateAsItIs) {
  const auto model = instance(accumulator(), graphs_);
  const at::Tensor x = tensor({0, 1});
  model->call({{x}});
  model->warmup();
  EXPECT_EQ(values(model->call({{x}}).outputs[0]), (Floats{-2, -4}));
}

TEST_F(StreamsTest, WarmingUpBuildsKernelsButRaisesNoFaultAndDrawsNoNumbers) {
  const TensorType type = floats({b.symbol("n", 1, 99)});
  const BufferId noise =
      b.call("aten.rand_like.default", {{"self", whole(b.input("x", type))}}, type);
  b.launch("aten.floor_divide.default",
           {b.kernel("const float* x, unsigned* e", "if (x[i] == 0) *e = 2;",
                     {reads(noise), artifact::ErrorWordArgument{}}, 1)});
  setenv("STOKER_CACHE_DIR", path("warm").c_str(), /*overwrite=*/1);
  Model model = load(b.finish({}));
  const at::Tensor generator = at::detail::getDefaultCPUGenerator().get_state();
  EXPECT_FALSE(std::filesystem::exists(path("warm/simulator")));
  model.warmup();
  EXPECT_TRUE(std::filesystem::exists(path("warm/simulator")));
  EXPECT_EQ(message_of([&] { model.check(); }), "no error");
  EXPECT_TRUE(generator.equal(at::detail::getDefaultCPUGenerator().get_state()));
}

}  // namespace
}  // namespace stoker::client
