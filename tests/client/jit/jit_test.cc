#include "stoker/jit.h"

#include <ATen/autocast_mode.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/nn/modules.h>

#include <cstdlib>
#include <thread>

namespace stoker {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using torch::Tensor;
using Unary = std::function<Tensor(const Tensor&)>;

class JitTest : public testing::Test {
 protected:
  JitTest() {
    use_store("store");
    unsetenv("STOKER_CACHE_URL");
    torch::manual_seed(1);
  }

  static void use_store(const std::string& name) {
    setenv("STOKER_CACHE_DIR", (testing::TempDir() + name).c_str(), /*overwrite=*/1);
  }

  static Jit<Unary> on_sim(Unary function) { return jit(std::move(function), {.device = "sim"}); }

  static void expect_close(const Tensor& actual, const Tensor& expected) {
    ASSERT_EQ(actual.sizes(), expected.sizes());
    ASSERT_EQ(actual.scalar_type(), expected.scalar_type());
    EXPECT_TRUE(actual.allclose(expected, 1e-5, 1e-5)) << actual << expected;
  }

  // The input must end up as in eager too.
  static JitCounts check(const Unary& function, const std::vector<std::vector<int64_t>>& shapes) {
    auto fast = on_sim(function);
    for (const std::vector<int64_t>& shape : shapes) {
      SCOPED_TRACE(testing::PrintToString(shape));
      const Tensor ours = torch::randn(shape);
      const Tensor eagers = ours.clone();
      expect_close(fast(ours), function(eagers));
      expect_close(ours, eagers);
    }
    fast.check();
    return fast.counts();
  }

  static std::string refusal(const Unary& function) {
    try {
      on_sim(function)(torch::randn({4, 6}));
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  }

  torch::NoGradGuard no_gradients;
};

Tensor sum_pairs(const Tensor& x) { return torch::sum(x.reshape({x.size(0), 3, 2}), -1); }

TEST_F(JitTest, ASizeReadInCppIsNotBakedInAndOneProgramServesAll) {
  const JitCounts counts = check(sum_pairs, {{1, 6}, {2, 6}, {100, 6}, {2, 6}});
  EXPECT_EQ(counts.traces, 3);
  EXPECT_EQ(counts.programs, 1);
}

TEST_F(JitTest, ABranchOnASizeGivesTwoPrograms) {
  const auto branch = [](const Tensor& x) { return x.size(0) > 64 ? x.tanh() : sum_pairs(x); };
  EXPECT_EQ(check(branch, {{1, 6}, {2, 6}, {100, 6}, {64, 6}, {65, 6}}).programs, 2);
}

TEST_F(JitTest, AGuessThatHeldAtThreeShapesIsStillChecked) {
  check([](const Tensor& x) { return x * std::min<int64_t>(x.size(0), 32); },
        {{2, 6}, {3, 6}, {5, 6}, {40, 6}, {50, 6}, {7, 6}});
  check([](const Tensor& x) { return x * (x.size(0) > 64 ? 2 : 3); }, {{1, 6}, {2, 6}, {100, 6}});
  // The 1 looks like the batch.
  check([](const Tensor& x) { return (x * x.size(0)).reshape({1, -1}); }, {{1, 6}, {2, 6}, {5, 6}});
}

TEST_F(JitTest, SizesThatNoRuleFollowsAreLearntFromCalls) {
  const auto padded = [](const Tensor& x) { return torch::constant_pad_nd(x, {0, 0, 1, 2}).exp(); };
  EXPECT_EQ(check(padded, {{2, 6}, {3, 6}, {9, 6}, {1, 6}, {70, 6}}).programs, 2);
}

TEST_F(JitTest, ALaterAxisBecomesDynamicOnceItVaries) {
  const auto flat = [](const Tensor& x) { return x.flatten().sigmoid(); };
  EXPECT_EQ(check(flat, {{2, 6}, {3, 7}, {9, 4}, {1, 1}}).programs, 2);
  check(flat, {{2, 6}, {0, 6}, {3, 6}});
}

TEST_F(JitTest, BroadcastingAndSqueezingFollowEachShape) {
  const Tensor table = torch::randn({5, 6});
  check([&](const Tensor& x) { return x + table; }, {{1, 6}, {5, 6}, {1, 6}});
  check([](const Tensor& x) { return x.squeeze() + 1; }, {{3, 6}, {1, 6}, {4, 6}});
}

TEST_F(JitTest, ASecondFunctionFindsTheKernelsInTheStore) {
  use_store("fresh");
  EXPECT_GT(check(sum_pairs, {{1, 6}}).kernels_compiled, 0);
  EXPECT_EQ(check(sum_pairs, {{7, 6}}).kernels_compiled, 0);
}

TEST_F(JitTest, WritesHappenOnceAndShowThroughViews) {
  check(
      [](const Tensor& x) {
        const Tensor before = x.t().reshape({-1});  // a copy, unless the batch is 1
        const Tensor row = x[0];
        x.mul_(2).slice(1, 1, 3).add_(1);
        return before + row.sum();
      },
      {{3, 6}, {1, 6}, {4, 6}});
  check(
      [](const Tensor& x) {
        x.contiguous().add_(1);
        x.t().contiguous().add_(10);
        Tensor y = torch::zeros({x.size(0), 8});
        y.index_put_({torch::indexing::Slice(), torch::indexing::Slice(2)}, x);
        y.index_put_({0, 0}, 5);
        return y + torch::tensor({1.0, 2.0}).sum();
      },
      {{3, 6}, {5, 6}});
}

TEST_F(JitTest, StateIsWrittenOncePerCall) {
  const Tensor total = torch::zeros({6});
  auto fast = on_sim([&](const Tensor& x) { return total.add_(x.sum(0)) * 2; });
  fast(torch::ones({2, 6}));
  expect_close(fast(torch::ones({3, 6})), torch::full({6}, 10.0));
  expect_close(total, torch::full({6}, 5.0));
}

TEST_F(JitTest, RandomNumbersAreNewInEachCallAndFollowTheSeed) {
  const Unary shuffle = [](const Tensor& x) { return x.index({torch::randperm(x.size(0))}); };
  auto fast = on_sim(shuffle);
  const Tensor x = torch::randn({20, 2});
  torch::manual_seed(3);
  const Tensor first = fast(x);
  const Tensor second = fast(x);
  torch::manual_seed(3);
  expect_close(first, shuffle(x));
  expect_close(second, shuffle(x));
  EXPECT_FALSE(first.equal(second));
}

TEST_F(JitTest, TakesNumbersAndGivesSeveralResults) {
  const auto function = [](const Tensor& x, double scale, const Tensor& y) {
    const auto [values, places] = (x * scale).max(1);
    return std::tuple(values, places, x - y);
  };
  auto fast = jit(function, {.device = "sim"});
  const Tensor x = torch::randn({3, 6});
  for (const auto& [scale, y] : {std::pair(2.0, x), {2.0, x.exp()}, {-1.0, x}}) {
    const auto [values, places, difference] = fast(x, scale, y);
    const auto expected = function(x, scale, y);
    expect_close(values, std::get<0>(expected));
    expect_close(places, std::get<1>(expected));
    expect_close(difference, std::get<2>(expected));
  }
  auto rows = jit([](const Tensor& all) { return all.neg().unbind(); }, {.device = "sim"});
  EXPECT_EQ(rows(x).size(), 3);
  expect_close(rows(x.slice(0, 1)).at(1), -x[2]);
}

TEST_F(JitTest, ReadsTheLiveValuesOfCapturedTensors) {
  Tensor weight = torch::ones({6});
  double scale = 1;
  const Unary function = [&](const Tensor& x) { return x * weight * scale; };
  auto fast = on_sim(function);
  const Tensor x = torch::randn({2, 6});
  fast(x);
  weight.normal_();
  expect_close(fast(x), function(x));
  EXPECT_EQ(fast.counts().traces, 1);
  weight = torch::randn({6});
  expect_close(fast(x), function(x));
  weight.set_data(torch::randn({6}, torch::kFloat64));
  expect_close(fast(x), function(x));
  scale = 3;
  fast.forget_traces();
  expect_close(fast(x), function(x));
}

TEST_F(JitTest, AModuleFollowsItsWeightsAndItsMode) {
  namespace nn = torch::nn;
  nn::Sequential net(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2),
                     nn::Flatten(), nn::Linear(16, 3));
  net->eval();
  auto fast = jit(net, {.device = "sim"});
  for (const int64_t batch : {1, 2, 2, 5}) {
    for (const Tensor& parameter : net->parameters()) parameter.normal_(0, 0.5);
    const Tensor x = torch::randn({batch, 2, 6, 6});
    expect_close(fast(x), net->forward(x));
  }
  EXPECT_EQ(fast.counts().programs, 1);

  net[1]->train();
  const Tensor x = torch::randn({5, 2, 6, 6});
  const Tensor ours = fast(x);
  EXPECT_EQ(net->named_buffers()["1.num_batches_tracked"].item<int64_t>(), 1);
  expect_close(ours, net->forward(x));
}

TEST_F(JitTest, AReplacedSubmoduleIsFollowedThoughItsWeightsLiveOn) {
  struct Net : torch::nn::Module {
    torch::nn::Linear head = register_module("head", torch::nn::Linear(6, 2));
    Tensor forward(const Tensor& x) { return head(x); }
  };
  const auto net = std::make_shared<Net>();
  auto fast = jit(net, {.device = "sim"});
  const Tensor x = torch::randn({2, 6});
  fast(x);
  const torch::nn::Linear old = net->head;
  net->head = net->replace_module("head", torch::nn::Linear(6, 2));
  expect_close(fast(x), net->forward(x));
}

TEST_F(JitTest, TheDefaultTypeIsFollowed) {
  const Unary function = [](const Tensor& x) { return x + torch::ones({6}); };
  auto fast = on_sim(function);
  const Tensor x = torch::randn({2, 6});
  fast(x);
  torch::set_default_dtype(caffe2::TypeMeta::Make<double>());
  expect_close(fast(x), function(x));
  torch::set_default_dtype(caffe2::TypeMeta::Make<float>());
}

TEST_F(JitTest, AComparisonThatOnlyTheDefaultTypeWidensIsRefused) {
  const Tensor counts = torch::arange(6);
  const Unary implicit = [&](const Tensor&) { return counts > 2.999999999; };
  const Unary cast = [&](const Tensor&) { return counts.to(torch::kDouble) > 2.999999999; };
  EXPECT_EQ(refusal(implicit), "accepted");
  torch::set_default_dtype(caffe2::TypeMeta::Make<double>());
  EXPECT_THAT(refusal(implicit), HasSubstr("computes in the default dtype"));
  EXPECT_TRUE(on_sim(cast)(counts).equal(implicit(counts)));
  torch::set_default_dtype(caffe2::TypeMeta::Make<float>());
}

TEST_F(JitTest, ATransformerLayerMatchesEagerInInferenceMode) {
  torch::nn::TransformerEncoderLayer layer(
      torch::nn::TransformerEncoderLayerOptions(8, 2).dim_feedforward(16));
  layer->eval();
  for (const Tensor& parameter : layer->parameters()) parameter.normal_(0, 0.5);
  auto fast = jit(layer, {.device = "sim"});
  const c10::InferenceMode inference;
  for (const int64_t length : {3, 5, 9, 17}) {
    const Tensor x = torch::randn({length, 2, 8});
    expect_close(fast(x), layer(x));
  }
  EXPECT_LE(fast.counts().programs, 2);
  // The layer asks whether its query equals its key.
  EXPECT_THAT([&] { fast(torch::full({3, 2, 8}, NAN)); },
              ThrowsMessage<Error>(HasSubstr("has_no_nan")));
}

TEST_F(JitTest, OneJittedFunctionMayCallAnother) {
  auto inner = on_sim(sum_pairs);
  const Tensor x = torch::randn({4, 6});
  expect_close(on_sim([&](const Tensor& y) { return inner(y) + 1; })(x), sum_pairs(x) + 1);
  EXPECT_EQ(inner.counts().traces, 0);
}

TEST_F(JitTest, ThreadsShareOneProgram) {
  auto fast = on_sim(sum_pairs);
  std::vector<std::jthread> threads;
  for (int64_t batch = 1; batch <= 4; ++batch) {
    threads.emplace_back([&fast, x = torch::randn({batch, 6})] {
      for (int n = 0; n < 5; ++n) expect_close(fast(x), sum_pairs(x));
    });
  }
  threads.clear();
  EXPECT_EQ(fast.counts().programs, 1);
}

TEST_F(JitTest, ACallThatNeedsGradientsIsRefused) {
  auto fast = jit(torch::nn::Linear(6, 2), {.device = "sim"});
  const Tensor x = torch::randn({2, 6});
  fast(x);
  const torch::AutoGradMode gradients(true);
  EXPECT_THAT([&] { fast(x); }, ThrowsMessage<Error>(HasSubstr("a weight requires a gradient")));
  EXPECT_THAT([&] { on_sim(sum_pairs)(x.clone().requires_grad_()); },
              ThrowsMessage<Error>(HasSubstr("input 0 requires a gradient")));
}

TEST_F(JitTest, ValuesNeverReachCpp) {
  const auto baked = HasSubstr("would be baked in");
  EXPECT_THAT(refusal([](const Tensor& x) { return x.sum().item<float>() > 0 ? x : -x; }), baked);
  EXPECT_THAT(refusal([](const Tensor& x) { return x.equal(-x) ? x : -x; }), baked);
  EXPECT_THAT(refusal([](const Tensor& x) {
                try {
                  return x * x.sum().item();
                } catch (const std::exception&) {
                  return x;
                }
              }),
              baked);
  EXPECT_THAT(refusal([](const Tensor& x) { return x * x.data_ptr<float>()[0]; }),
              HasSubstr("reaches into the memory of the input 0"));
  const auto dynamic = HasSubstr("depends on a tensor's values");
  EXPECT_THAT(refusal([](const Tensor& x) { return x.index({x > 0}); }), dynamic);
  EXPECT_THAT(refusal([](const Tensor& x) { return x * torch::where(x > 0)[0].size(0); }), dynamic);
}

TEST_F(JitTest, WhatATraceCannotRepeatIsRefused) {
  Tensor kept;
  EXPECT_THAT(refusal([&](const Tensor& x) { return kept = x + 1; }), HasSubstr("keeps a tensor"));
  EXPECT_THAT(refusal([](const Tensor& x) { return x.unsqueeze_(0); }), HasSubstr("in place"));
  EXPECT_THAT(refusal([](const Tensor& x) { return x.t().as_strided({2}, {1}); }),
              HasSubstr("lies in memory"));
  float host[6] = {};
  EXPECT_THAT(refusal([&](const Tensor& x) { return x + torch::from_blob(host, {6}); }),
              HasSubstr("from_blob()"));
  EXPECT_THAT(refusal([](const Tensor& x) { return x.reshape({5}); }),
              testing::EndsWith("is invalid for input of size 24"));
  at::autocast::set_autocast_enabled(at::kCPU, true);
  EXPECT_THAT(refusal(sum_pairs), HasSubstr("autocast is on"));
  at::autocast::set_autocast_enabled(at::kCPU, false);
  EXPECT_THROW(jit(sum_pairs, {.device = "tpu"}), UsageError);
}

TEST_F(JitTest, AFailureThatTheFunctionCatchesIsNotBakedIn) {
  const auto root_if_any = [](const Tensor& x) {
    try {
      return torch::linalg_cholesky(x.mm(x.t()).neg());
    } catch (const std::exception&) {
      return x;
    }
  };
  EXPECT_THAT(refusal(root_if_any), HasSubstr("aten.linalg_cholesky.default: "));
}

TEST_F(JitTest, AFailureNamesTheLine) {
  float host[6] = {};
  torch::nn::Linear narrow(5, 2);
  const std::pair<int, Unary> failures[] = {
      {__LINE__, [](const Tensor& x) { return x.sum().item<float>() > 0 ? x : -x; }},
      {__LINE__, [](const Tensor& x) { return x * x.data_ptr<float>()[0]; }},
      {__LINE__, [](const Tensor& x) { return x * c10::SymFloat(x.sym_size(0)); }},
      {__LINE__, [&](const Tensor& x) { return x + torch::from_blob(host, {6}); }},
      {__LINE__, [&](const Tensor& x) { return narrow(x); }},
  };
  for (const auto& [line, function] : failures) {
    EXPECT_THAT(refusal(function),
                testing::StartsWith("stoker::jit: " __FILE__ ":" + std::to_string(line) + ": "));
  }
}

TEST_F(JitTest, TheFunctionsOwnMistakeIsNotCalledStokers) {
  EXPECT_EQ(refusal([](const Tensor&) -> Tensor { throw std::out_of_range("no such head"); }),
            "stoker::jit: no such head");
}

// Stands in for a broken invariant: it throws while Stoker's code runs, and not the function's.
struct FaultyTensor : c10::TensorImpl {
  FaultyTensor() : TensorImpl(c10::DispatchKey::CPU, caffe2::TypeMeta::Make<float>(), c10::kCPU) {
    set_custom_sizes_strides(SizesStridesPolicy::CustomSizes);
  }
  c10::IntArrayRef sizes_custom() const override { throw std::out_of_range("map::at"); }
};

TEST_F(JitTest, StokersOwnMistakeIsAnInternalError) {
  const Tensor faulty = at::detail::make_tensor<FaultyTensor>();
  const auto is_internal = ThrowsMessage<InternalError>(HasSubstr("internal error: map::at\n"));
  EXPECT_THAT([&] { on_sim(sum_pairs)(faulty); }, is_internal);
  EXPECT_THAT([&] { on_sim([&](const Tensor& x) { return x + faulty; })(torch::ones({2})); },
              is_internal);
}

TEST_F(JitTest, ARefusedCallLeavesItsInputAsItWas) {
  const Tensor x = torch::ones({2, 6});
  EXPECT_THROW(on_sim([](const Tensor& y) { return y.add_(1).nonzero(); })(x), Error);
  expect_close(x, torch::ones({2, 6}));
}

}  // namespace
}  // namespace stoker
