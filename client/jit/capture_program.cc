// The program that a `cc_model` is linked into: `NAME.tracer capture|weights SPEC.json`.

#include <ATen/Context.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "client/jit/capture_spec.h"
#include "client/runtime/tensors.h"
#include "compiler/capture/tracer/coverage.h"
#include "compiler/capture/tracer/recorder.h"
#include "compiler/capture/tracer/trace_file.h"
#include "compiler/capture/tracer/user_code.h"
#include "stoker/jit.h"

namespace stoker::detail {
namespace {

constexpr int kMaxRunsAtAPoint = 16;

artifact::TensorType stored_type(const at::Tensor& tensor) {
  return {client::dtype_of(tensor.scalar_type()), {tensor.sizes().begin(), tensor.sizes().end()}};
}

// A trace cannot see values, so any do that the operators accept: 0 indexes every table.
at::Tensor example_of(const artifact::TensorType& type, const compiler::Point& point) {
  std::vector<int64_t> sizes;
  for (const artifact::Expr& size : type.shape) sizes.push_back(size.evaluate(point));
  const c10::ScalarType scalar_type = client::scalar_type_of(type.dtype);
  return is_float(type.dtype) ? at::rand(sizes).to(scalar_type) : at::zeros(sizes, scalar_type);
}

// A bundle gives each of them memory of its own.
void refuse_overlapping_state(std::span<const compiler::ReachedTensor> reached) {
  for (const compiler::ReachedTensor& one : reached) {
    const auto overlaps = [&](const auto& other) { return other.tensor.is_alias_of(one.tensor); };
    if (one.is_written && std::ranges::count_if(reached, overlaps) > 1) {
      throw Error(
          "it writes a buffer that shares memory with another.\nRegister one tensor, and take "
          "views of it in forward().");
    }
  }
}

}  // namespace

class CaptureProgram {
 public:
  explicit CaptureProgram(CcModel model) : model_(std::move(model)) {
    for (const auto& [name, tensor] : model_.weights_) {
      if (!tensor.defined()) continue;
      const auto tied = std::ranges::find_if(
          weights_, [&](const at::Tensor& known) { return known.is_same(tensor); });
      const size_t index = tied - weights_.begin();
      if (tied == weights_.end()) {
        weights_.push_back(tensor);
        declared_weights_.push_back({{}, stored_type(tensor)});
      }
      declared_weights_[index].names.push_back(name);
    }
  }

  void write_capture(const client::CaptureSpec& spec) {
    artifact::Signature signature = signature_of(spec.declaration, model_.inputs_);
    signature.weights = declared_weights_;
    const auto trace_at = [&](const compiler::Point& point, bool with_stacks) {
      return trace(signature, point, with_stacks);
    };
    std::vector<compiler::CapturedModel> captures;
    for (artifact::Variant& variant : compiler::cover(signature.symbols, trace_at)) {
      captures.push_back({std::move(variant), spec.target});
    }
    write_trace_file(spec.output, captures);
  }

  void write_weights(const client::CaptureSpec& spec) const {
    TensorMap tensors;
    for (size_t i = 0; i < weights_.size(); ++i) {
      tensors[declared_weights_[i].names.front()] = weights_[i];
    }
    client::write_tensors(spec.output, tensors);
  }

 private:
  // A constant can pose as a GPU's only once a run has shown it, so such a run does not count.
  compiler::Recording record(std::span<const compiler::TracedInput> inputs,
                             const compiler::Point& point, bool with_stacks) {
    for (int run = 1;; ++run) {
      compiler::Recording recording = compiler::record(model_.run_, inputs, point,
                                                       {.weights = weights_,
                                                        .poses_as_gpu = true,
                                                        .constants = constants_,
                                                        .with_stacks = with_stacks});
      const size_t known = constants_.size();
      for (const auto& reached : std::span(recording.reached).subspan(weights_.size())) {
        const auto is_it = [&](const at::Tensor& other) { return other.is_same(reached.tensor); };
        if (reached.is_temporary || std::ranges::any_of(constants_, is_it)) continue;
        constants_.push_back(reached.tensor);
      }
      if (constants_.size() == known) return recording;
      if (run == kMaxRunsAtAPoint) {
        throw Error("it reaches new tensors in each call.\nMake them before the first.");
      }
    }
  }

  compiler::TracedModel trace(artifact::Signature signature, const compiler::Point& point,
                              bool with_stacks) {
    try {
      std::vector<compiler::TracedInput> inputs;
      for (const auto& [name, expected] : signature.inputs) {
        const auto& type = std::get<artifact::TensorType>(expected);
        inputs.push_back({name, example_of(type, point), type.shape});
      }
      compiler::Recording recording = record(inputs, point, with_stacks);
      refuse_overlapping_state(recording.reached);
      for (const auto& reached : std::span(recording.reached).subspan(weights_.size())) {
        const at::Tensor host = client::on_host(reached.tensor);
        signature.constants.push_back({stored_type(host), std::string(client::bytes_of(host))});
      }
      signature.output_structure =
          compiler::result_structure(model_.returns_tuple_, recording.trace.graph.outputs.size());
      return {std::move(recording.trace), std::move(signature)};
    } catch (const std::exception& error) {
      compiler::throw_if_internal(error);
      std::vector<std::string> sizes;
      for (size_t id = 0; id < point.size(); ++id) {
        sizes.push_back(fmt::format("{}={}", signature.symbols[id].name, point[id]));
      }
      client::rethrow_with(sizes.empty() ? "in the model"
                                         : fmt::format("at {}", fmt::join(sizes, ", ")));
    }
  }

  CcModel model_;
  std::vector<at::Tensor> weights_;  // without repeats
  std::vector<artifact::Weight> declared_weights_;
  std::vector<at::Tensor> constants_;
};

// The model is made on the CPU, and then runs as if on a GPU.
bool answer_gpu_query(const char* query) {
  if (compiler::is_recording()) return true;
  static std::set<std::string> said;
  const std::string warning = compiler::CallStack::here().explain(
      query +
      std::string(" finds no GPU while the model is made, and the bundle keeps that answer.\n"
                  "If it chooses more than a device, ask in forward()."));
  if (said.insert(warning).second) fmt::print(stderr, "warning: {}\n", warning);
  return false;
}

int run_capture_program(CcModel (*create)(), int argc, char** argv) {
  try {
    const client::CaptureSpec spec = client::read_capture_spec(argc, argv);
    try {
      at::manual_seed(0);  // so that a build repeats
      std::optional<CcModel> model;
      compiler::run_user_code([&] { model = create(); });
      CaptureProgram program(*std::move(model));
      const c10::NoGradGuard no_gradients;
      spec.wants_weights ? program.write_weights(spec) : program.write_capture(spec);
      return 0;
    } catch (const std::exception& error) {
      compiler::throw_if_internal(error);
      client::rethrow_with(spec.target);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}

}  // namespace stoker::detail
