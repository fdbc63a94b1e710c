#include "cli/runner/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "artifact/file.h"
#include "cli/runner/compare_values.h"
#include "cli/runner/excerpt.h"
#include "client/runtime/tensors.h"

namespace stoker::cli {
namespace {

using artifact::Launch;
using client::Precision;

std::vector<at::Tensor> tensors_in(const std::vector<Value>& values) {
  std::vector<at::Tensor> tensors;
  for (const Value& value : values) tensors.push_back(std::get<at::Tensor>(value));
  return tensors;
}

std::string for_a_shell(const std::filesystem::path& path) {
  if (path.string().find(' ') == std::string::npos) return path.string();
  return (std::ostringstream() << std::quoted(path.string())).str();
}

class Investigation {
 public:
  Investigation(SampledModel& model, const std::vector<Value>& inputs)
      : model_(model),
        inputs_(inputs),
        bundle_(model.instance().bundle()),
        selection_(model.instance().select(inputs)),
        variant_(bundle_.variants[selection_.variant]) {}

  void find_kernel(Diagnosis& diagnosis) {
    std::vector<Tap> in_plan;
    std::vector<Tap> in_graph;
    for (size_t index = 0; index < variant_.plan.steps.size(); ++index) {
      const auto* launch = std::get_if<Launch>(&variant_.plan.steps[index]);
      if (!launch) continue;
      for (const artifact::Witness& witness : launch->witnesses) {
        in_plan.push_back({index + 1, witness.place});
        in_graph.push_back(tap_in_graph(variant_.graph, witness.graph_buffer));
      }
    }
    const std::vector<Value> actual = tap_plan(in_plan);
    const std::vector<Value> eager = tap_graph(in_graph, Precision::kAsCaptured);
    std::vector<Value> exact = eager;
    try {
      exact = tap_graph(in_graph, Precision::kFloat64);
    } catch (const Error&) {  // the report has a note on it
    }

    for (size_t n = 0; n < actual.size(); ++n) {
      diagnosis.problem = compare("", actual[n], eager[n], exact[n]).problem;
      if (diagnosis.problem.empty()) continue;
      witness_ = {in_graph[n].tensor.buffer, in_plan[n].tensor};
      of_plan_ = excerpt_of_plan(variant_.plan, in_plan[n].step - 1, witness_);
      actual_ = std::get<at::Tensor>(actual[n]);
      eager_ = std::get<at::Tensor>(eager[n]);
      for (const size_t step : of_plan_.steps) {
        const auto* launch = std::get_if<Launch>(&variant_.plan.steps[step]);
        if (launch) diagnosis.kernels.push_back(describe(*launch));
      }
      return;
    }
  }

  // Returns the command that runs it.
  std::string write_reproducer(const std::filesystem::path& folder) const {
    const Excerpt of_graph = excerpt_of_graph(variant_, of_plan_, witness_);
    const artifact::Bundle excerpt = bundle_of(bundle_, selection_, of_graph, of_plan_);
    const artifact::Variant& variant = excerpt.variants.front();
    std::vector<Value> inputs = tap_graph(of_graph.inputs, Precision::kAsCaptured);
    std::ranges::move(tap_plan(of_plan_.inputs), std::back_inserter(inputs));

    // A write through an alias, for one, does not survive the cut.
    const c10::Device device = model_.instance().device();
    const Trace eager =
        model_.run_graph(variant, tensors_in(inputs), {}, device, Precision::kAsCaptured);
    if (!same_bits(tensors_in(model_.run_bundle(excerpt, inputs)).front(), actual_) ||
        !compare("", eager.outputs.front(), eager_, eager_).problem.empty()) {
      throw Error("it behaves differently when it is cut out of the model");
    }

    TensorMap named;
    for (size_t n = 0; n < inputs.size(); ++n) {
      named[variant.signature.inputs[n].name] = std::get<at::Tensor>(inputs[n]);
    }
    std::filesystem::create_directories(folder);
    const std::filesystem::path bundle_path = folder / "kernel.stk";
    const std::filesystem::path inputs_path = folder / "inputs.safetensors";
    artifact::write_file(bundle_path, encode_bundle(excerpt));
    client::write_tensors(inputs_path, named);
    return fmt::format("stoker verify {} --inputs {} --device {}", for_a_shell(bundle_path),
                       for_a_shell(inputs_path), device.is_cpu() ? "sim" : device.str());
  }

 private:
  std::vector<Value> tap_plan(std::span<const Tap> taps) const {
    artifact::Bundle tapped = bundle_;
    tapped.variants = {variant_};
    tapped.variants.front().plan = with_taps(variant_.plan, taps);
    return model_.run_bundle(std::move(tapped), inputs_);
  }

  std::vector<Value> tap_graph(std::span<const Tap> taps, Precision precision) const {
    artifact::Variant tapped = variant_;
    tapped.graph = with_taps(variant_.graph, taps);
    const std::vector<at::Tensor> parameters = model_.parameters(variant_, inputs_);
    return model_.run_graph(tapped, parameters, selection_, model_.instance().device(), precision)
        .outputs;
  }

  Diagnosis::Kernel describe(const Launch& launch) const {
    Diagnosis::Kernel kernel{bundle_.kernels[choice_of(launch, selection_).kernel].name};
    for (const artifact::NodeId node : launch.nodes) {
      const auto& [op, location] = variant_.origins[node];
      kernel.operators.push_back(location.empty() ? op : fmt::format("{} at {}", op, location));
    }
    return kernel;
  }

  SampledModel& model_;
  const std::vector<Value>& inputs_;
  const artifact::Bundle& bundle_;
  artifact::Selection selection_;
  const artifact::Variant& variant_;
  // Of the first result that differs.
  artifact::Witness witness_;
  Excerpt of_plan_;
  at::Tensor actual_;
  at::Tensor eager_;
};

}  // namespace

Diagnosis diagnose(SampledModel& model, const std::vector<Value>& inputs,
                   const std::filesystem::path& folder) {
  Diagnosis diagnosis;
  try {
    Investigation investigation(model, inputs);
    investigation.find_kernel(diagnosis);
    if (diagnosis.kernels.empty()) {
      diagnosis.note =
          "Every kernel's result that eager has too matches it. The difference starts after the "
          "last of those, in a library call, or inside a torch.cond.";
    } else if (!is_excerpt(model.instance().bundle())) {
      diagnosis.reproducer = investigation.write_reproducer(folder);
    }
  } catch (const std::runtime_error& error) {
    diagnosis.note = fmt::format(
        "No {}: {}", diagnosis.kernels.empty() ? "kernel could be named" : "reproducer was written",
        error.what());
  }
  return diagnosis;
}

}  // namespace stoker::cli
