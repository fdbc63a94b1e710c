#include <ATen/Context.h>
#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "cli/runner/commands.h"
#include "cli/runner/compare_values.h"
#include "cli/runner/diagnosis.h"
#include "cli/runner/sampled_model.h"
#include "client/runtime/setup.h"
#include "client/runtime/tensors.h"

namespace stoker::cli {
namespace {

using client::Precision;

std::vector<std::string> parameter_labels(const artifact::Signature& signature) {
  std::vector<std::string> labels;
  for (const auto& [name, expected] : signature.inputs) {
    if (std::holds_alternative<artifact::TensorType>(expected)) labels.push_back("input " + name);
  }
  for (const artifact::Weight& weight : signature.weights) {
    labels.push_back("state " + weight.names.front());
  }
  for (size_t i = 0; i < signature.constants.size(); ++i) {
    labels.push_back(fmt::format("state constant {}", i));
  }
  return labels;
}

class Verifier {
 public:
  Verifier(SampledModel& model, uint64_t seed)
      : model_(model), instance_(model.instance()), seed_(seed) {}

  CaseReport check(const std::vector<Value>& inputs) {
    const artifact::Selection selection = instance_.select(inputs);
    const artifact::Variant& variant = instance_.bundle().variants[selection.variant];
    CaseReport report{.shape = shape_label(variant.signature, selection, inputs)};

    const std::vector<at::Tensor> before = model_.parameters(variant, inputs);
    Trace eager;
    try {
      eager =
          model_.run_graph(variant, before, selection, instance_.device(), Precision::kAsCaptured);
    } catch (const Error&) {
      client::rethrow_with(instance_.name() + ": eager PyTorch fails on these inputs");
    }
    Trace exact = eager;
    try {
      exact = model_.run_graph(variant, before, selection, instance_.device(), Precision::kFloat64);
    } catch (const Error& error) {
      report.note =
          fmt::format("compared with eager alone, since float64 fails in {}", error.what());
    }
    const Trace actual = run_plan(inputs);

    ensure(actual.outputs.size() == eager.outputs.size(), "a plan and its graph differ in outputs");
    for (size_t i = 0; i < actual.outputs.size(); ++i) {
      report.comparisons.push_back(compare(fmt::format("output {}", i), actual.outputs[i],
                                           eager.outputs[i], exact.outputs[i]));
    }
    // Whatever either side wrote, whether or not the plan says that it does.
    const std::vector<std::string> labels = parameter_labels(variant.signature);
    for (size_t i = 0; i < before.size(); ++i) {
      const at::Tensor& ours = actual.parameters[i].defined() ? actual.parameters[i] : before[i];
      if (same_bits(ours, before[i]) && same_bits(eager.parameters[i], before[i])) continue;
      report.comparisons.push_back(
          compare(labels[i], ours, eager.parameters[i], exact.parameters[i]));
    }
    return report;
  }

 private:
  Trace run_plan(std::vector<Value> inputs) {
    Trace trace;
    for (Value& input : inputs) {
      auto* tensor = std::get_if<at::Tensor>(&input);
      if (tensor) *tensor = trace.parameters.emplace_back(tensor->clone());
    }
    instance_.reset_state();
    at::manual_seed(seed_);
    client::Instance::Outcome outcome = instance_.call(inputs);
    instance_.check();
    trace.outputs = std::move(outcome.outputs);
    const artifact::Variant& variant = instance_.bundle().variants[outcome.variant];
    for (int i = client::first_stored(variant); i < variant.plan.parameter_count; ++i) {
      const at::Tensor* resident = instance_.parameters().of(outcome.variant)[i];
      trace.parameters.push_back(resident ? *resident : at::Tensor());
    }
    return trace;
  }

  const SampledModel& model_;
  client::Instance& instance_;
  uint64_t seed_;
};

}  // namespace

void verify(const VerifyArguments& arguments) {
  const SampleOptions& options = arguments.samples;
  const std::filesystem::path reproducer = arguments.reproducer.empty()
                                               ? options.model.bundle.stem().concat("-reproducer")
                                               : arguments.reproducer;
  // Before the model is loaded, since that runs the steps which depend on weights alone.
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowTF32CuDNN(false);
  SampledModel sampled(options);
  const client::InferenceScope inference;
  Verifier verifier(sampled, options.seed);
  std::vector<CaseReport> reports;
  bool matches = true;
  sampled.for_each_call([&](const std::vector<Value>& inputs) {
    reports.push_back(verifier.check(inputs));
    if (matches && !reports.back().matches()) {
      matches = false;
      reports.back().diagnosis = diagnose(sampled, inputs, reproducer);
    }
    if (!options.json) fmt::print("{}", to_text(reports.back()));
    std::fflush(stdout);
  });

  if (options.json) fmt::print("{}", to_json(reports, options.model.device));
  const client::Instance& instance = sampled.instance();
  const std::string verdict =
      fmt::format("{} {} eager on {}.", instance.name(), matches ? "matches" : "does not match",
                  instance.backend().simulated() ? "the simulator" : instance.device().str());
  if (!matches) throw Error(verdict);
  if (!options.json) fmt::print("{}\n", verdict);
}

}  // namespace stoker::cli
