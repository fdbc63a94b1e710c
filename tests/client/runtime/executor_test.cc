// The steps of a plan, and the graph on plain ATen.

#include "client/runtime/executor.h"

#include <torch/library.h>

#include "tests/client/runtime/fixture.h"

namespace stoker::client {
namespace {

using artifact::BufferResult;
using artifact::Marker;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using List = Argument::List;

std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> watched;

at::Tensor watch(const at::Tensor& x) {
  watched = x.storage().getWeakStorageImpl();
  return x + 1;
}

bool watched_is_freed(const at::Tensor& /*x*/) { return watched.value().use_count() == 0; }

TORCH_LIBRARY(runtime_test, library) {
  library.def("watch", watch);
  library.def("watched_is_freed", watched_is_freed);
  library.def("first(Tensor(a) x) -> Tensor(a)");
  library.def("rows(Tensor(a -> *) x) -> Tensor(a)[]");
}

class ExecutorTest : public RuntimeTest {
 protected:
  static std::vector<Value> run_graph(const artifact::Bundle& bundle, const at::Tensor& input,
                                      Precision precision) {
    const InferenceScope inference;
    return Executor(bundle.variants[0], c10::kCPU, precision).run({{input}}, {});
  }

  const at::Tensor x_ = tensor({1, 2, 3, 4}).view({2, 2});
};

TEST_F(ExecutorTest, RunsTheFirstKernelWhoseGuardHolds) {
  const Expr n = b.symbol("n", 1, 9);
  b.scalar_input("n", {n});
  const BufferId y = b.buffer(floats({1}));
  artifact::KernelChoice even =
      b.kernel("float* y, long long big", "y[i] = big >> 40;",
               {fills(y), artifact::IntegerArgument{n * (int64_t{1} << 40), 8}}, 1);
  even.guard = equal(mod(n, 2), 0);
  b.launch("choice", {even, b.kernel("float* y", "y[i] = -1;", {fills(y)}, 1)});
  Model model = load(b.finish({whole(y)}));
  EXPECT_EQ(values(model({6})[0]), Floats{6});
  EXPECT_EQ(values(model({7})[0]), Floats{-1});
}

TEST_F(ExecutorTest, ReportsABufferThatAKernelLeavesPartlyUnwritten) {
  const BufferId y = b.buffer(floats({4}));
  b.launch("aten.ones.default", {b.kernel("float* y", "y[i] = 1;", {fills(y)}, 3)});
  Model model = load(b.finish({}));
  EXPECT_THAT(message_of([&] { model({}); }),
              AllOf(HasSubstr("aten.ones.default at model.py:1"), HasSubstr("must fill")));
}

TEST_F(ExecutorTest, SharingAnArenaHidesNoFaultFromTheSimulator) {
  const TensorType type = floats({64});
  const BufferId first = negate(b.input("x", type), type);
  const BufferId second = negate(first, type);
  const BufferId reused = b.buffer(type);  // where `first` was, and next to `second`
  const BundleBuilder start = b;
  const auto fault_of = [&](const std::string& body) {
    b = start;
    b.launch("k",
             {b.kernel("const float* x, float* y", body, {reads(second), updates(reused)}, 64)});
    Model model = load(b.finish({whole(negate(reused, type))}));
    return message_of([&] { model({tensor(Floats(64, 1))}); });
  };
  EXPECT_EQ(fault_of("y[i] = x[i];"), "no error");
  EXPECT_THAT(fault_of("y[i] += x[i];"), HasSubstr("read of never-written memory"));
  EXPECT_THAT(fault_of("y[i + 1] = x[i];"), HasSubstr("out-of-bounds write"));
  EXPECT_THAT(fault_of("y[i] = x[i - 1];"), HasSubstr("out-of-bounds read"));
}

TEST_F(ExecutorTest, SeveralLaunchesFillOneBuffer) {
  const BufferId x = b.input("x", floats({2, 2}));
  const BufferId joined = b.buffer(floats({8}));
  for (const int offset : {0, 4}) {
    const BufferId part = offset == 0 ? x : negate(x, floats({2, 2}));
    b.launch("aten.cat.default",
             {b.kernel("const float* x, float* y, int at", "y[at + i] = x[i];",
                       {reads(part), updates(joined), artifact::IntegerArgument{offset}}, 4)});
  }
  EXPECT_EQ(values(load(b.finish({whole(negate(joined, floats({8})))}))({x_})[0]),
            (Floats{-1, -2, -3, -4, 1, 2, 3, 4}));
}

TEST_F(ExecutorTest, RefusesAttentionThatAGpuWouldReadOutOfAlignment) {
  const BufferId x = b.input("x", floats({16}));
  const auto refusal = [&](int64_t row_stride, int64_t offset) {
    BundleBuilder copy = b;
    const Argument heads = window(x, {{1, 1, 2, 4}, {0, 0, row_stride, 1}, offset});
    copy.library("aten.scaled_dot_product_attention.default",
                 {{"query", heads}, {"key", heads}, {"value", heads}}, floats({1, 1, 2, 4}));
    return message_of([&] { load(copy.finish({}))({tensor(Floats(16, 1))}); });
  };
  EXPECT_EQ(refusal(8, 4), "no error");
  EXPECT_THAT(refusal(8, 1), HasSubstr("its query does not start at a multiple of 16 bytes"));
  EXPECT_THAT(refusal(5, 0), HasSubstr("or its rows do not"));
}

TEST_F(ExecutorTest, TracksWhatCopiesHaveWritten) {
  const BufferId x = b.input("x", floats({2}));
  const BufferId y = b.buffer(floats({2, 2}));
  const auto copy_to_column = [&](int column) {
    b.call("aten.copy_.default",
           {{"self", window(y, {{2}, {2}, column}), /*written=*/true}, {"src", whole(x)}});
  };
  copy_to_column(0);
  Model half = load(b.finish({whole(y)}));
  EXPECT_THAT(message_of([&] { half({x_[0]}); }), HasSubstr("an output"));
  copy_to_column(1);
  Model full = load(b.finish({whole(negate(y, floats({2, 2})))}));
  EXPECT_EQ(values(full({x_[0]})[0]), (Floats{-1, -1, -2, -2}));
}

TEST_F(ExecutorTest, ConvertsArgumentsAsTheSchemaWants) {
  const BufferId x = b.input("x", {DType::kFloat16, {2, 2}});
  const TensorType pair{DType::kFloat16, {2}};
  // Only a wrapped number leaves a float16 of rank 0 as it is.
  const BufferId sum =
      b.call("aten.add.Tensor", {{"self", window(x, {{}, {}, 3})}, {"other", {0.5}}},
             TensorType{DType::kFloat16, {}});
  const BufferId range =
      b.call("aten.arange.start_step",
             {{"start", {Expr(1)}}, {"end", {Expr(-1)}}, {"step", {Expr(-1)}}}, longs({2}));
  const BufferId swapped = b.call(
      "aten.index.Tensor", {{"self", whole(x)}, {"indices", {List{{Marker::kNone}, whole(range)}}}},
      TensorType{DType::kFloat16, {2, 2}});
  const BufferId rows =
      b.call("aten.sum.dim_IntList", {{"self", whole(swapped)}, {"dim", {Expr(1)}}}, pair);
  const BufferId full = b.call("aten.full.default",
                               {{"size", {List{{Expr(2)}}}},
                                {"fill_value", {artifact::Condition{1}}},
                                {"dtype", {DType::kFloat16}},
                                {"layout", {Marker::kStridedLayout}},
                                {"device", {Marker::kModelDevice}}},
                               pair);
  const BufferId joined =
      b.call("aten.cat.default", {{"tensors", {List{whole(rows), whole(full)}}}},
             TensorType{DType::kFloat16, {4}});
  const BufferId dropped =
      b.call("aten.dropout.default",
             {{"input", whole(joined)}, {"p", {Expr(0)}}, {"train", {artifact::Condition{0}}}},
             TensorType{DType::kFloat16, {4}});
  Model model = load(b.finish({whole(sum), whole(swapped), whole(dropped)}));
  const std::vector<at::Tensor> outputs = model({x_.to(c10::kHalf)});
  EXPECT_EQ(values(outputs[0]), Floats{4.5});
  EXPECT_EQ(values(outputs[1]), (Floats{2, 1, 4, 3}));
  EXPECT_EQ(values(outputs[2]), (Floats{3, 7, 1, 1}));
}

TEST_F(ExecutorTest, ResultsHoldWhenALibraryChoosesOtherStrides) {
  const BufferId x = b.input("x", floats({2, 2}));
  const BufferId product =
      b.call("aten.mm.default", {{"self", whole(x)}, {"mat2", whole(x)}}, floats({2, 2}));
  setenv("STOKER_SIM_VARY_LAYOUTS", "1", /*overwrite=*/1);
  Model model = load(b.finish({whole(negate(product, floats({2, 2})))}));
  unsetenv("STOKER_SIM_VARY_LAYOUTS");
  EXPECT_EQ(values(model({x_})[0]), (Floats{-7, -10, -15, -22}));
}

TEST_F(ExecutorTest, AFallbacksViewOfAnInputViewsTheCallersTensor) {
  const BufferId x = b.input("x", floats({2, 2}));
  const BufferId same = b.call("aten.contiguous.default", {{"self", whole(x)}}, floats({2, 2}));
  const BufferId first = b.buffer(floats({2}));
  b.call("aten.unbind.int", {{"self", whole(x)}}, {BufferResult{first}, artifact::Ignored{}});
  Model model = load(b.finish({whole(same), whole(first)}));
  const std::vector<at::Tensor> outputs = model({x_});
  outputs[0].neg_();
  outputs[1].zero_();
  EXPECT_EQ(values(x_), (Floats{0, 0, -3, -4}));
  EXPECT_FALSE(model({x_.t()})[0].is_alias_of(x_));
}

TEST_F(ExecutorTest, AResultThatAliasesTheArenaGetsItsOwnMemory) {
  const BufferId negated = negate(b.input("x", floats({2, 2})), floats({2, 2}));
  Model model = load(
      b.finish({whole(b.call("aten.alias.default", {{"self", whole(negated)}}, floats({2, 2})))}));
  const at::Tensor first = model({x_})[0];
  model({x_ * 10});
  EXPECT_EQ(values(first), (Floats{-1, -2, -3, -4}));
}

TEST_F(ExecutorTest, RefusesAResultOfAnotherType) {
  const BufferId x = b.input("x", floats({2, 2}));
  b.call("aten.relu.default", {{"self", whole(x)}}, floats({4}));
  Model model = load(b.finish({}));
  EXPECT_EQ(message_of([&] { model({x_}); }),
            "net: aten.relu.default at model.py:1: it gave float32[2, 2], but the model was built "
            "for float32[4]");
}

TEST_F(ExecutorTest, GivesAnOperatorsErrorItsLineAndNoBacktrace) {
  const BufferId x = b.input("x", floats({2, 2}));
  b.call("aten.linalg_cholesky.default", {{"self", whole(x)}}, floats({2, 2}));
  Model model = load(b.finish({}));
  EXPECT_THAT(message_of([&] { model({-x_}); }),
              AllOf(HasSubstr("at model.py:1: "), HasSubstr("positive-definite"),
                    Not(HasSubstr("frame #")), Not(HasSubstr("Exception raised"))));
}

TEST_F(ExecutorTest, RefusesCallsAtLoad) {
  const BufferId x = b.input("x", longs({2, 2}));
  const auto refusal = [&](const char* op, std::vector<artifact::NamedArgument> arguments) {
    BundleBuilder copy = b;
    copy.call(op, std::move(arguments));
    return message_of([&] { load(copy.finish({})); });
  };
  EXPECT_THAT(refusal("mine.blur.default", {}), HasSubstr("Name the library that defines it"));
  EXPECT_THAT(refusal("aten.relu_.default", {{"self", whole(x)}}),
              HasSubstr("writes its argument \"self\""));
  EXPECT_THAT(refusal("aten._foreach_neg_.default", {{"self", {List{whole(x)}}}}),
              HasSubstr("writes its argument \"self\""));
  for (const char* op : {"runtime_test.first.default", "runtime_test.rows.default"}) {
    EXPECT_THAT(refusal(op, {{"x", whole(x)}}), HasSubstr("returns a view")) << op;
  }
  EXPECT_THAT(refusal("aten.relu.default", {}), HasSubstr("needs a value for \"self\""));
  EXPECT_THAT(refusal("aten.relu.default", {{"other", whole(x)}}), HasSubstr("no parameter"));
  EXPECT_THAT(refusal("aten.mm.default", {{"self", whole(x)}, {"mat2", whole(x)}}),
              HasSubstr("CUDA has no such operator for int64"));
}

TEST_F(ExecutorTest, ReleasesABufferAfterItsLastUse) {
  const Expr freed = b.symbol("freed", 0, 1);
  const TensorType type = floats({2, 2});
  const BufferId early = negate(b.input("x", type), type);
  const BufferId late = b.call("runtime_test.watch.default", {{"_0", whole(early)}}, type);
  b.call("runtime_test.watched_is_freed.default", {{"_0", whole(late)}},
         {artifact::SymbolResult{0}});
  EXPECT_EQ(values(load(b.finish({{freed}}))({x_})[0]), Floats{1});
}

TEST_F(ExecutorTest, SizesAndNumbersMayDependOnData) {
  const Expr kept = b.symbol("kept", 0, 3);
  const BufferId x = b.input("x", floats({2, 2}));
  const BufferId mask = b.call("aten.gt.Scalar", {{"self", whole(x)}, {"other", {Expr(2)}}},
                               TensorType{DType::kBool, {2, 2}});
  const BufferId chosen = b.call("aten.masked_select.default",
                                 {{"self", whole(x)}, {"mask", whole(mask)}}, floats({kept}));
  b.check(less(0, kept));
  const BufferId corner = b.call("aten.item.default", {{"self", window(x, {{}, {}, 3})}},
                                 TensorType{DType::kFloat64, {}});
  const BufferId scaled = b.call(
      "aten.mul.Tensor",
      {{"self", whole(negate(chosen, floats({kept})))}, {"other", {artifact::FloatRef{corner}}}},
      floats({kept}));
  Model model = load(b.finish({whole(scaled)}));
  EXPECT_EQ(values(model({x_})[0]), (Floats{-12, -16}));
  EXPECT_EQ(values(model({x_ - 1})[0]), Floats{-9});
  EXPECT_THAT(message_of([&] { model({-x_}); }),
              AllOf(HasSubstr("model.py:3: this step requires"), HasSubstr("with kept = 0")));
  EXPECT_THAT(message_of([&] { model({x_ + 9}); }), HasSubstr("kept = 4, but the model was built"));
}

TEST_F(ExecutorTest, BranchesRunOneArm) {
  const TensorType type = floats({2, 2});
  const BufferId flag = b.input("flag", {DType::kBool, {}});
  const BufferId x = b.input("x", type);
  const artifact::Buffer dense{type, {2, 1}};
  const artifact::Launch negation{
      {b.kernel("const float* x, float* y", "y[i] = -x[i];", {reads(0), fills(1)}, 4)}};
  const BufferId y = b.buffer(type);
  b.branch({.predicate = whole(flag),
            .operands = {{x, artifact::View{{2, 2}, {1, 2}, 0}}},
            .arms = {{1, {dense, dense}, {negation}, {whole(1)}}, {1, {dense}, {}, {whole(0)}}},
            .results = {BufferResult{y}}});
  artifact::Bundle bundle = b.finish({whole(y)});
  bundle.variants[0].graph.steps.clear();
  Model model = load(bundle);
  EXPECT_EQ(values(model({to_tensor(true), x_})[0]), (Floats{-1, -3, -2, -4}));
  EXPECT_EQ(values(model({to_tensor(false), x_})[0]), (Floats{1, 3, 2, 4}));
}

TEST_F(ExecutorTest, TheGraphAliasesAsEagerDoes) {
  const BufferId x = b.input("x", floats({2, 2}));
  b.call("aten._assert_tensor_metadata.default", {{"a", whole(x)}, {"dtype", {DType::kFloat32}}});
  const BufferId column =
      b.call("aten.select.int", {{"self", whole(x)}, {"dim", {Expr(1)}}, {"index", {Expr(0)}}},
             floats({2}));
  b.call("aten.neg_.default", {{"self", whole(column)}});
  const TensorType halves{DType::kFloat16, {2, 2}};
  const BufferId cast =
      b.call("aten.to.dtype", {{"self", whole(x)}, {"dtype", {DType::kFloat16}}}, halves);
  b.call("aten.add_.Tensor", {{"self", whole(cast)}, {"other", {0x1p-20}}});
  const artifact::Bundle bundle = b.finish({whole(cast)});

  const at::Tensor wide = x_.to(c10::kDouble);
  EXPECT_EQ(values(to_tensor(run_graph(bundle, x_, Precision::kAsCaptured)[0])[0]),
            (Floats{-1, 2}));
  EXPECT_EQ(values(to_tensor(run_graph(bundle, wide, Precision::kFloat64)[0])[0]),
            (Floats{-1 + 0x1p-20, 2 + 0x1p-20}));
  EXPECT_EQ(values(x_), (Floats{-1, 2, -3, 4}));
  EXPECT_EQ(values(wide), (Floats{-1, 2, -3, 4}));
}

}  // namespace
}  // namespace stoker::client
