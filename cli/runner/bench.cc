#include <fmt/format.h>

#include <chrono>
#include <functional>
#include <utility>

#include "cli/runner/commands.h"
#include "cli/runner/sampled_model.h"
#include "cli/runner/timings.h"

namespace stoker::cli {
namespace {

using Clock = std::chrono::steady_clock;

// A shape is captured after its second call.
constexpr int kUntimedCalls = 3;
constexpr size_t kFewestCalls = 3;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Copies of a call's parameters, of which those that the model writes can be restored.
class Copies {
 public:
  Copies(std::span<const at::Tensor> originals, const artifact::Program& plan, c10::Device device) {
    for (const at::Tensor& original : originals) {
      const at::Tensor copy = copy_as(original, device, original.scalar_type());
      if (plan.buffers[tensors_.size()].mutated) written_.emplace_back(copy, copy.clone());
      tensors_.push_back({copy});
    }
  }

  const std::vector<client::DeviceTensor>& tensors() const { return tensors_; }

  void restore() const {
    for (const auto& [copy, original] : written_) copy.copy_(original);
  }

 private:
  std::vector<client::DeviceTensor> tensors_;
  std::vector<std::pair<at::Tensor, at::Tensor>> written_;
};

// The two sides alternate, so that a change in the machine's load meets both. Each call starts from
// the same state, or a decoder would run off the end of its cache.
ShapeTimings time_calls(SampledModel& model, std::vector<Value> inputs, double seconds) {
  client::Instance& instance = model.instance();
  const artifact::Selection selection = instance.select(inputs);
  const artifact::Variant& variant = instance.bundle().variants[selection.variant];
  const Copies copies(model.parameters(variant, inputs), variant.plan, instance.device());
  auto copy = copies.tensors().begin();
  for (Value& input : inputs) {
    if (std::holds_alternative<at::Tensor>(input)) input = (copy++)->tensor;
  }
  const client::Executor eager(variant, instance.device(), client::Precision::kAsCaptured);

  const auto time = [&](const std::function<void()>& call) {
    copies.restore();
    instance.reset_state();
    instance.check();
    const Clock::time_point start = Clock::now();
    call();
    instance.check();
    return seconds_since(start);
  };
  ShapeTimings timings{.shape = shape_label(variant.signature, selection, inputs)};
  const auto time_both = [&] {
    timings.ours.push_back(time([&] { timings.replayed = instance.call(inputs).replayed; }));
    timings.eager.push_back(time([&] { eager.run(copies.tensors(), selection); }));
  };
  for (int i = 0; i < kUntimedCalls; ++i) time_both();
  timings.ours.clear();
  timings.eager.clear();
  const Clock::time_point start = Clock::now();
  while (timings.ours.size() < kFewestCalls || seconds_since(start) < seconds) time_both();
  return timings;
}

}  // namespace

void bench(const BenchArguments& arguments) {
  SampledModel sampled(arguments.samples);
  const client::InferenceScope inference;
  std::vector<ShapeTimings> timings;
  sampled.for_each_call([&](const std::vector<Value>& inputs) {
    timings.push_back(time_calls(sampled, inputs, arguments.seconds));
  });
  const client::Backend& backend = sampled.instance().backend();
  const TimedDevice device{backend.device().name(), backend.simulated()};
  fmt::print("{}", arguments.samples.json ? to_json(timings, device) : to_text(timings, device));
}

}  // namespace stoker::cli
