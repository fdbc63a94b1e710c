#include "compiler/capture/tracer/coverage.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/stack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "artifact/error.h"
#include "artifact/guards.h"
#include "compiler/capture/tracer/declaration.h"
#include "compiler/capture/tracer/recorder.h"

namespace stoker::compiler {
namespace {

using at::Tensor;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Unary = std::function<Tensor(const Tensor&)>;

constexpr const char* kHuge = "1..1000000";  // only a proof covers it

Trace trace(const Unary& function, const Point& point, artifact::Shape shape,
            bool with_stacks = false) {
  const TracedInput input{"x", at::ones({point[0], point[1], 4}), std::move(shape)};
  return record([&](auto inputs) { return std::vector{function(inputs[0])}; }, {&input, 1}, point,
                {.poses_as_gpu = true, .with_stacks = with_stacks})
      .trace;
}

artifact::Bundle capture(const Unary& function, const std::string& a, const std::string& b) {
  const artifact::Signature declared =
      signature_of({{{"x", "f32[a, b, 4]"}}, {{"a", a}, {"b", b}}}, {"x"});
  const auto& type = std::get<artifact::TensorType>(declared.inputs[0].expected);
  return {.variants = cover(declared.symbols, [&](const Point& point, bool with_stacks) {
            TracedModel model{trace(function, point, type.shape, with_stacks), declared};
            for (int id = 1; id < model.trace.graph.parameter_count; ++id) {
              model.signature.weights.push_back({{"w"}, model.trace.graph.buffers[id].type});
            }
            return model;
          })};
}

// Holds the variant that the guards choose against a trace with no symbols. Gives their number.
size_t check(const Unary& function, const std::string& a = kHuge, const std::string& b = kHuge) {
  const artifact::Bundle bundle = capture(function, a, b);
  const std::vector<artifact::Symbol>& ranges = bundle.variants.front().signature.symbols;
  for (const int64_t rows : {1, 2, 3, 4, 5, 8, 31, 32, 33, 64, 65, 100}) {
    for (const int64_t columns : {1, 2, 3, 4, 5, 6, 7, 8, 9, 20}) {
      const Point point{rows, columns};
      SCOPED_TRACE(testing::PrintToString(point));
      const artifact::GivenInput given[] = {artifact::GivenTensor{.sizes = {rows, columns, 4}}};
      if (rows < ranges[0].min || rows > ranges[0].max || columns < ranges[1].min ||
          columns > ranges[1].max) {
        EXPECT_THROW(select_variant(bundle, "f", given), GuardError);
        continue;
      }
      artifact::Program graph = bundle.variants[select_variant(bundle, "f", given).variant].graph;
      for (artifact::Buffer& buffer : graph.buffers) buffer.strides.clear();
      const Trace plain = trace(function, point, {rows, columns, 4});
      EXPECT_EQ(outline_of(graph), outline_of(plain.graph));
      EXPECT_EQ(sample_of(graph, point).numbers, sample_of(plain.graph, point).numbers);
    }
  }
  return bundle.variants.size();
}

TEST(Proof, CoversAHugeRangeWithOneVariant) {
  EXPECT_EQ(check([](const Tensor& x) {
              return x.reshape_symint({x.sym_size(0), x.sym_size(1) * 2, 2}).sum(-1);
            }),
            1);
  EXPECT_EQ(check([](const Tensor& x) { return x.view({-1, x.size(2)}) / x.sym_size(0); }), 1);
}

TEST(Proof, ABranchOnASymbolicSizeGivesVariants) {
  EXPECT_EQ(check([](const Tensor& x) { return x.sym_size(0) > 64 ? x.tanh() : x.relu(); }), 2);
  EXPECT_EQ(check([](const Tensor& x) { return x.sym_size(0) % 2 == 0 ? -x : x.exp(); }, "1..5000"),
            2);
  check([](const Tensor& x) { return x.sym_numel() > 100 ? -x : x.exp(); });
}

TEST(Proof, DivisionRoundsAsInCpp) {
  check([](const Tensor& x) { return x * ((x.sym_size(0) - 6) / 4) + (x.sym_size(1) - 6) % 4; });
}

TEST(Proof, EachSizeRuleAgreesWithEager) {
  const Tensor weight = at::ones({3, 4});
  const Tensor filter = at::ones({2, 4, 3});
  const Unary functions[] = {
      [](const Tensor& x) { return x.mean(1, true) * x.amax({0, 2}).unsqueeze(-1); },
      [](const Tensor& x) { return std::get<1>(x.max(0)).to(at::kFloat).softmax(0) + x.sum(); },
      [](const Tensor& x) { return x.transpose(0, 1).flatten(0, 1).t(); },
      [](const Tensor& x) { return x.permute({2, 0, 1}).contiguous().unflatten(0, {2, -1}); },
      [](const Tensor& x) { return x.squeeze(); },
      [](const Tensor& x) { return x.select(1, -1).unsqueeze(0).expand({3, -1, 4}).clone(); },
      [](const Tensor& x) { return x.slice(0, 0, 32); },
      [](const Tensor& x) { return x.slice(1, -3, -1).reshape({-1}); },
      [](const Tensor& x) { return x.narrow(1, 0, 1).expand_as(x).neg().add_(x); },
      [](const Tensor& x) { return x.chunk(2, -1)[1] * x.unbind(2)[0].unsqueeze(2); },
      [](const Tensor& x) { return at::stack({at::cat({x, x}, 1), at::cat({x, -x}, -2)}, -1); },
      [](const Tensor& x) { return x.matmul(x.transpose(1, 2)); },
      [](const Tensor& x) { return at::scaled_dot_product_attention(x, x, x); },
      [](const Tensor& x) { return at::ones_symint({x.sym_size(1), 1}) * at::layer_norm(x, {4}); },
      [&](const Tensor& x) { return at::linear(x, weight); },
      [&](const Tensor& x) { return weight[0].addmm(x.sum(1).slice(1, 1), weight); },
      [&](const Tensor& x) { return at::embedding(weight, at::arange(x.sym_size(1)) * 0) + x; },
      [&](const Tensor& x) { return at::conv1d(x.sum(1).unsqueeze(2).expand({-1, 4, 5}), filter); },
  };
  for (const Unary& function : functions) {
    SCOPED_TRACE(&function - functions);
    EXPECT_NO_THROW(check(function));
  }
}

TEST(Tracing, GeneralisesWhatLeaked) {
  const auto merged = [](const Tensor& x) { return x.reshape({x.size(0) * x.size(1), 2, 2}); };
  EXPECT_EQ(check(merged, "1..32", "1..8"), 1);
  const auto clamped = [](const Tensor& x) { return x * std::min<int64_t>(x.size(0), 32); };
  EXPECT_EQ(check(clamped, "1..100", "3"), 1);
  const auto strided = [](const Tensor& x) { return x.slice(0, 0, {}, 2).repeat({3, 1, 1}); };
  EXPECT_EQ(check(strided, "1..100", "3"), 1);
}

TEST(Tracing, ABranchOnALeakedSizeGivesVariants) {
  EXPECT_EQ(check([](const Tensor& x) { return x.size(0) > 64 ? x.tanh() : -x; }, "1..99", "1..3"),
            2);
  check([](const Tensor& x) { return x * (x.size(0) == 33 ? 7 : 3); }, "1..100", "2");
  check([](const Tensor& x) { return x.size(0) > 4 && x.size(1) > 2 ? x.squeeze() : -x.squeeze(); },
        "1..8", "1..6");
}

TEST(Coverage, ARangeTooLargeToTraceIsRefusedWithTheLeak) {
  const auto refused = [](const Unary& function, const char* leak) {
    EXPECT_THAT([&] { capture(function, "1..64", "1..512"); },
                ThrowsMessage<Error>(AllOf(HasSubstr(leak), HasSubstr("32768 shapes"),
                                           HasSubstr("Use sym_size()"),
                                           HasSubstr("has no debug information"))));
  };
  refused([](const Tensor& x) { return x * x.size(1); }, "size(1) on the input x");
  refused([](const Tensor& x) { return x * x.exp().numel(); },
          "numel() on the result of aten.exp.default");
  refused([](const Tensor& x) { return x * x[0][0].stride(0); }, "strides()");
  refused([](const Tensor& x) { return x.size(0) == 1 ? x : -x; }, "size(0)");
  refused([](const Tensor& x) { return x.sym_size(0) > 9 ? x * x.sizes()[0] : x; }, "sizes()");
  refused([](const Tensor& x) { return x.repeat({2, 1, 1}); }, "aten.repeat.default");
}

TEST(Coverage, AFloatFromASizeIsRefused) {
  EXPECT_THAT([] { capture([](const Tensor& x) { return x * (1.0 / x.size(0)); }, "1..64", "1"); },
              ThrowsMessage<Error>(HasSubstr("more than 16 different things")));
}

TEST(Coverage, StateInCppIsRefused) {
  int64_t calls = 0;
  const Unary functions[] = {
      [&](const Tensor& x) { return x * ++calls; },
      [&](const Tensor& x) { return x * (x.size(0) + ++calls); },
      [&](const Tensor& x) { return ++calls == 1 ? -x : x.exp(); },
      [&](const Tensor& x) { return x * (x.size(0) + (++calls > 5 ? 1 : 0)); },
  };
  for (const Unary& function : functions) {
    calls = 0;
    EXPECT_THAT([&] { capture(function, "1..8", "1"); },
                ThrowsMessage<Error>(HasSubstr("keeps state in C++")));
  }
}

TEST(Recording, WeightsPoseAsAGpusOnlyWhileTheFunctionRuns) {
  const Tensor weight = at::ones({4});
  const auto run = [&](const Unary& function) {
    const TracedInput input{"x", at::ones({4}), {4}};
    return record([&](auto inputs) { return std::vector{function(inputs[0])}; }, {&input, 1}, {},
                  {.weights = {&weight, 1}, .poses_as_gpu = true});
  };
  run([&](const Tensor& x) {
    EXPECT_TRUE(weight.is_cuda());
    const Tensor y = weight.add_(x) + at::ones({4}, weight.options());
    EXPECT_EQ(weight.device(), y.device());
    return y;
  });
  EXPECT_THAT([&] { run([&](const Tensor& x) { return x + weight.variable_data(); }); },
              ThrowsMessage<Error>(HasSubstr("from_blob() or data()")));
  EXPECT_TRUE(weight.is_cpu());
  EXPECT_TRUE(weight.equal(at::ones({4})));
}

TEST(Coverage, ATestOfTheDeviceTakesTheBranchForAGpu) {
  const auto function = [](const Tensor& x) {
    const Tensor y = x.to(at::kCUDA) + at::ones({4}, x.options());
    return y.is_cuda() ? y.tanh() : y.relu();
  };
  EXPECT_EQ(capture(function, "1..4", "2").variants.at(0).origins.back().op, "aten.tanh.default");
}

TEST(Declaration, SaysWhatIsWrong) {
  const auto refused = [](const char* type, const char* range, const char* message) {
    EXPECT_THAT([&] { signature_of({{{"x", type}}, {{"n", range}}}, {"x"}); },
                ThrowsMessage<Error>(HasSubstr(message)));
  };
  refused("f33[n]", "1..4", "no tensor type");
  refused("f32[m]", "1..4", "dims lacks \"m\"");
  refused("f32[n*n]", "1..4", "2*n+1");
  refused("f32[3]", "1..4", "no input uses");
  refused("f32[n]", "4..1", "the least and the greatest");
}

}  // namespace
}  // namespace stoker::compiler
