#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "artifact/host/environment.h"
#include "client/cache/open_cache.h"
#include "client/jit/generalizer.h"
#include "client/runtime/instance.h"
#include "client/runtime/tensors.h"
#include "compiler/capture/tracer/recorder.h"
#include "compiler/capture/tracer/user_code.h"
#include "compiler/compile.h"
#include "stoker/jit.h"

namespace stoker::detail {
namespace {

constexpr const char* kName = "stoker::jit";
constexpr size_t kMaxShapes = 4096;

// All that a function can learn of a tensor without an operator.
void describe_into(std::vector<int64_t>& key, const at::Tensor& tensor) {
  key.insert(key.end(), {static_cast<int64_t>(tensor.scalar_type()), tensor.dim(),
                         tensor.storage_offset() != 0});
  key.insert(key.end(), tensor.sizes().begin(), tensor.sizes().end());
  key.insert(key.end(), tensor.strides().begin(), tensor.strides().end());
}

// A tensor that the function reaches from outside.
class LiveTensor {
 public:
  explicit LiveTensor(const compiler::ReachedTensor& reached)
      : tensor_(reached.tensor.getIntrusivePtr()),
        temporary_(reached.is_temporary ? reached.tensor : at::Tensor()),
        owners_(reached.tensor.use_count() - 1),  // without the recording
        is_written_(reached.is_written) {
    describe_into(type_, reached.tensor);
  }

  // Undefined if the function must be traced again. Assigning another tensor to a member or a
  // captured variable shows only in that the old one loses an owner.
  at::Tensor get(c10::Device device) const {
    if (tensor_.use_count() < owners_) return {};
    const at::Tensor tensor(tensor_.lock());
    std::vector<int64_t> type;
    if (tensor.defined()) describe_into(type, tensor);
    if (type != type_) return {};
    // Eager lets a number on the CPU into any operator.
    return tensor.dim() == 0 && !is_written_ ? tensor.to(device) : tensor;
  }

 private:
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor_;
  at::Tensor temporary_;
  size_t owners_;
  bool is_written_;
  std::vector<int64_t> type_;
};

struct TracedShape {
  client::Instance* program = nullptr;
  std::vector<LiveTensor> reached;

  bool append_reached(std::vector<Value>& inputs) const {
    const size_t given = inputs.size();
    for (const LiveTensor& live : reached) {
      if (std::get<at::Tensor>(inputs.emplace_back(live.get(program->device()))).defined())
        continue;
      inputs.resize(given);
      return false;
    }
    return true;
  }
};

void refuse_gradients(std::span<const Value> inputs, size_t given) {
  if (!c10::GradMode::is_enabled()) return;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!std::get<at::Tensor>(inputs[i]).requires_grad()) continue;
    throw Error(
        fmt::format("{} requires a gradient, but a compiled function computes none.\nCall it under "
                    "torch::NoGradGuard or c10::InferenceMode.",
                    i < given ? fmt::format("input {}", i) : "a weight"));
  }
}

}  // namespace

struct Engine::State {
  explicit State(const JitOptions& options) {
    const std::string pose = artifact::environment_variable("STOKER_SIM_ARCH").value_or("sm_90");
    const auto backend = client::Backend::open(
        options.device, {.architectures = {artifact::parse_architecture(pose)}});
    const client::ComputeCapability capability = backend->device().capability();
    architecture.number = capability.major * 10 + capability.minor;
    device = backend->torch_device();
    load_options.device = backend->simulated() ? options.device : device.str();
  }

  const artifact::Program& compile(artifact::Variant variant) {
    if (!cache) {
      cache = client::open_cache(
          client::CacheSettings::from_environment(),
          [](const auto& warning) { fmt::print(stderr, "stoker: warning: {}\n", warning); });
    }
    const int jobs = std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
    compiler::Compilation result = compiler::compile(
        {{std::move(variant)}}, {.architectures = {architecture}, .jobs = jobs}, *cache);
    counts.kernels_compiled += static_cast<int64_t>(result.compiled);
    auto program =
        std::make_unique<client::Instance>(std::move(result.bundle), kName, load_options);
    return programs.emplace_back(std::move(program))->bundle().variants.front().plan;
  }

  // Appends the reached tensors to `inputs`.
  TracedShape trace(Tensors tensors, Run run, std::vector<Value>& inputs) {
    std::vector<std::vector<int64_t>> sizes;
    for (const at::Tensor& tensor : tensors) sizes.push_back(tensor.sizes().vec());
    std::vector<compiler::TracedInput> traced;
    compiler::Point point;
    for (artifact::Shape& shape : generalizer.shapes_for(sizes)) {
      const size_t i = traced.size();
      traced.push_back({std::to_string(i), tensors[i], std::move(shape)});
      point.insert(point.end(), sizes[i].begin(), sizes[i].end());
    }
    const compiler::Recording recording = compiler::record(run, traced, std::move(point));
    ++counts.traces;
    traced.clear();

    TracedShape shape;
    for (const compiler::ReachedTensor& reached : recording.reached) {
      shape.reached.emplace_back(reached);
      inputs.emplace_back(shape.reached.back().get(device));
    }
    refuse_gradients(inputs, tensors.size());
    const size_t number = generalizer.program_for(
        recording.trace,
        [this](artifact::Variant variant) -> auto& { return compile(std::move(variant)); });
    shape.program = programs[number].get();
    return shape;
  }

  client::Instance& prepare(const CallKey& call, Run run, std::vector<Value>& inputs) {
    compiler::refuse_autocast();
    std::vector<int64_t> key{static_cast<int64_t>(c10::get_default_dtype_as_scalartype()),
                             std::ssize(call.numbers)};
    key.insert(key.end(), call.numbers.begin(), call.numbers.end());
    for (const at::Tensor& tensor : call.tensors) {
      if (!tensor.defined() || tensor.device() != device || tensor.layout() != c10::kStrided) {
        throw Error(
            fmt::format("input {} is not a dense tensor on {}.\nMake it one, or change the "
                        "`device` option.",
                        inputs.size(), device.str()));
      }
      describe_into(key, tensor);
      inputs.emplace_back(tensor);
    }
    const std::scoped_lock lock(mutex);
    if (const auto known = shapes.find(key);
        known != shapes.end() && known->second.append_reached(inputs)) {
      refuse_gradients(inputs, call.tensors.size());
      return *known->second.program;
    }
    if (shapes.size() >= kMaxShapes) shapes.clear();
    return *(shapes[key] = trace(call.tensors, run, inputs)).program;
  }

  c10::Device device = c10::kCPU;
  artifact::Architecture architecture;
  LoadOptions load_options;

  std::mutex mutex;  // for the rest
  std::unique_ptr<artifact::Cache> cache;
  client::Generalizer generalizer;
  std::vector<std::unique_ptr<client::Instance>> programs;
  std::map<std::vector<int64_t>, TracedShape> shapes;
  JitCounts counts;
};

Engine::Engine(const JitOptions& options) : state_(std::make_unique<State>(options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

std::vector<at::Tensor> Engine::call(const CallKey& call, Run run) {
  if (compiler::is_recording()) return run(call.tensors);  // it becomes part of its caller
  std::vector<Value> inputs;
  client::Instance* program = nullptr;
  try {
    program = &state_->prepare(call, run, inputs);
  } catch (const std::exception& error) {
    compiler::throw_if_internal(error);
    client::rethrow_with(kName);
  }
  std::vector<at::Tensor> outputs;
  for (const Value& output : program->call(inputs).outputs) {
    outputs.push_back(client::to_tensor(output));
  }
  return outputs;
}

void Engine::check() {
  const std::scoped_lock lock(state_->mutex);
  for (const auto& program : state_->programs) program->check();
}

void Engine::forget_traces() {
  const std::scoped_lock lock(state_->mutex);
  state_->shapes.clear();
}

JitCounts Engine::counts() const {
  const std::scoped_lock lock(state_->mutex);
  JitCounts counts = state_->counts;
  counts.programs = std::ssize(state_->programs);
  return counts;
}

}  // namespace stoker::detail
