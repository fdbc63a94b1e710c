// The host's time per launch, guards included, against a driver that does nothing.
//
// The backend is the GPU's, but for where memory comes from: PyTorch's CPU allocator stands in for
// its CUDA one. The target is at most 1 µs per launch.

#include <ATen/ops/linear.h>
#include <ATen/ops/zeros.h>
#include <benchmark/benchmark.h>

#include <memory>
#include <string>
#include <vector>

#include "client/driver/simulator.h"
#include "client/runtime/instance.h"
#include "tests/client/runtime/bundle_builder.h"

namespace stoker::client {
namespace {

constexpr int64_t kWidth = 4;
constexpr int64_t kMaxRows = 4096;

class IdleBackend final : public Backend {
 public:
  IdleBackend() : Backend(simulator::device({8, 0}), c10::kCPU) {}

  void enter(StreamWork work) const override {
    const ContextScope context(device());
    work(nullptr);
  }
  std::unique_ptr<Recorder> make_recorder() const override { throw Error("it captures nothing"); }
  std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const override {
    return std::make_shared<unsigned[]>(count);
  }
};

Instance load(const artifact::Bundle& bundle) {
  for (const artifact::Kernel& kernel : bundle.kernels) {
    simulator::add_source(kernel.cubins.begin()->second, kernel.source);
  }
  return {bundle, "model", {}, std::make_unique<IdleBackend>()};
}

// A chain of launches like a residual layer's. Each reads two earlier results and two weights, and
// has a specialised kernel before its general one. The weights are constants, or else inputs, as
// under `stoker.compile`.
artifact::Bundle chain(int64_t launches, bool weights_are_inputs) {
  BundleBuilder b;
  const Expr rows = b.symbol("rows", 1, kMaxRows);
  const TensorType type = floats({rows, kWidth});
  BufferId last = b.input("x", type);
  BufferId residual = last;
  std::vector<BufferId> weights;
  while (std::ssize(weights) < 2 * launches) {
    weights.push_back(weights_are_inputs
                          ? b.input("w" + std::to_string(weights.size()), floats({kWidth}))
                          : b.constant(std::vector(kWidth, static_cast<float>(weights.size()))));
  }
  artifact::KernelChoice general =
      b.kernel("const float* x, const float* r, const float* w, const float* v, float* y",
               "y[i] = (x[i] + r[i]) * w[i % 4] + v[i % 4];", {{}, {}, {}, {}, {}}, rows * kWidth);
  for (int64_t i = 0; i < launches; ++i) {
    const BufferId result = b.buffer(type);
    std::ranges::copy(std::array{reads(last), reads(residual), reads(weights[2 * i]),
                                 reads(weights[2 * i + 1]), fills(result)},
                      general.arguments.begin());
    artifact::KernelChoice specialised = general;
    specialised.guard = equal(mod(rows, 4), 0);
    b.launch("layer", {specialised, general});
    residual = std::exchange(last, result);
  }
  return b.finish({whole(last)});
}

// With several `shapes`, more than the model remembers, every call has a new one.
void time_calls(benchmark::State& state, const artifact::Bundle& bundle, int64_t shapes = 1) {
  Instance model = load(bundle);
  std::vector<Value> inputs(bundle.variants[0].signature.inputs.size());
  for (Value& input : inputs) input = at::zeros({kWidth});
  std::vector<at::Tensor> first_inputs;
  for (int64_t rows = 1; rows <= shapes; ++rows) first_inputs.push_back(at::zeros({rows, kWidth}));
  size_t calls = 0;
  for ([[maybe_unused]] auto iteration : state) {
    inputs[0] = first_inputs[calls++ % shapes];
    benchmark::DoNotOptimize(model.call(inputs));
  }
}

void report(benchmark::State& state, const char* name) {
  using benchmark::Counter;
  state.counters[name] = Counter(static_cast<double>(state.range()),
                                 Counter::kIsIterationInvariantRate | Counter::kInvert);
}

void driver_alone(benchmark::State& state) {
  const artifact::Kernel source = chain(1, false).kernels[0];
  const Device device = simulator::device({8, 0});
  simulator::add_source(source.cubins.begin()->second, source.source);
  const Kernel kernel(device, source.cubins.begin()->second, source.name,
                      std::vector<size_t>{8, 8, 8, 8, 8, 4});
  for ([[maybe_unused]] auto iteration : state) {
    const ContextScope context(device);
    for (int64_t i = 0; i < state.range(); ++i) kernel.launch({}, {}, nullptr, nullptr);
  }
  report(state, "per_launch");
}

void loaded_weights(benchmark::State& state) {
  time_calls(state, chain(state.range(), false));
  report(state, "per_launch");
}

void weights_as_inputs(benchmark::State& state) {
  time_calls(state, chain(state.range(), true));
  report(state, "per_launch");
}

void always_a_new_shape(benchmark::State& state) {
  time_calls(state, chain(state.range(), false), kMaxRows / 2);
  report(state, "per_launch");
}

// The products are so small that their time is nearly all overhead, ours and ATen's.
void library_calls(benchmark::State& state) {
  BundleBuilder b;
  const TensorType type = floats({b.symbol("rows", 1, kMaxRows), kWidth});
  BufferId last = b.input("x", type);
  const BufferId bias = b.constant(std::vector(kWidth, 0.0F));
  const Argument weight =
      window(b.constant(std::vector(kWidth * kWidth, 0.0F)), {{kWidth, kWidth}, {kWidth, 1}});
  for (int64_t i = 0; i < state.range(); ++i) {
    last = b.library("aten.linear.default",
                     {{"input", whole(last)}, {"weight", weight}, {"bias", whole(bias)}}, type);
  }
  time_calls(state, b.finish({whole(last)}));
  report(state, "per_library_call");
}

void library_calls_on_aten_alone(benchmark::State& state) {
  const InferenceScope inference;
  const at::Tensor weight = at::zeros({kWidth, kWidth});
  const at::Tensor bias = at::zeros({kWidth});
  at::Tensor x = at::zeros({1, kWidth});
  for ([[maybe_unused]] auto iteration : state) {
    for (int64_t i = 0; i < state.range(); ++i) x = at::linear(x, weight, bias);
  }
  report(state, "per_library_call");
}

BENCHMARK(driver_alone)->Arg(1)->Arg(25);
BENCHMARK(loaded_weights)->Arg(1)->Arg(25)->Arg(250);
BENCHMARK(weights_as_inputs)->Arg(25)->Arg(250);
BENCHMARK(always_a_new_shape)->Arg(25)->Arg(250);
BENCHMARK(library_calls)->Arg(25);
BENCHMARK(library_calls_on_aten_alone)->Arg(25);

}  // namespace
}  // namespace stoker::client

BENCHMARK_MAIN();
