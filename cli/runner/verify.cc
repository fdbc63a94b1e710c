#include <ATen/Context.h>
#include <ATen/ops/view_as_real.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "cli/runner/commands.h"
#include "cli/runner/comparison.h"
#include "cli/runner/sampled_model.h"
#include "client/runtime/setup.h"
#include "client/runtime/tensors.h"

namespace stoker::cli {
namespace {

using client::Precision;

bool same_bits(const at::Tensor& a, const at::Tensor& b) {
  return client::bytes_of(client::on_host(a)) == client::bytes_of(client::on_host(b));
}

at::Tensor as_doubles(const at::Tensor& tensor) {
  const at::Tensor wide = client::on_host(tensor).to(client::widen(tensor.scalar_type()));
  return wide.is_complex() ? at::view_as_real(wide) : wide;
}

std::span<const double> elements(const at::Tensor& doubles) {
  return {doubles.const_data_ptr<double>(), static_cast<size_t>(doubles.numel())};
}

Comparison compare(const at::Tensor& actual, const at::Tensor& eager, const at::Tensor& exact) {
  if (actual.scalar_type() != eager.scalar_type() || actual.sizes() != eager.sizes()) {
    return {.problem = "eager gives " + client::describe(eager)};
  }
  if (isIntegralType(actual.scalar_type(), /*includeBool=*/true)) {
    if (same_bits(actual, eager)) return {};
    const at::Tensor difference = actual.to(c10::kDouble).sub(eager.to(c10::kDouble));
    return {.error = difference.abs().max().item().toDouble(),
            .problem = "integers must equal eager's"};
  }
  // A size that depends on the data may come out differently in float64.
  const at::Tensor& target = exact.sizes() == eager.sizes() ? exact : eager;
  return compare_floats(elements(as_doubles(actual)), elements(as_doubles(eager)),
                        elements(as_doubles(target)), client::dtype_of(actual.scalar_type()));
}

Comparison compare(std::string name, const Value& actual, const Value& eager, const Value& exact) {
  Comparison result;
  const at::Tensor tensor = client::to_tensor(actual);
  if (actual.index() != eager.index()) {
    result.problem = "eager gives another kind of value";
  } else if (tensor.defined()) {
    result = compare(tensor, client::to_tensor(eager), client::to_tensor(exact));
  } else if (const auto* text = std::get_if<std::string>(&actual)) {
    if (*text != std::get<std::string>(eager)) result.problem = "eager gives another string";
  }
  result.name = std::move(name);
  result.type = tensor.defined() ? client::describe(tensor) : "no tensor";
  return result;
}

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
      eager = model_.run_graph(before, selection, instance_.device(), Precision::kAsCaptured);
    } catch (const Error&) {
      client::rethrow_with(instance_.name() + ": eager PyTorch fails on these inputs");
    }
    Trace exact = eager;
    try {
      exact = model_.run_graph(before, selection, instance_.device(), Precision::kFloat64);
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

bool verify(const ModelOptions& model, const SampleOptions& options) {
  SampledModel sampled(model, options);
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowTF32CuDNN(false);
  const client::InferenceScope inference;
  Verifier verifier(sampled, options.seed);
  std::vector<CaseReport> reports;
  sampled.for_each_call([&](const std::vector<Value>& inputs) {
    reports.push_back(verifier.check(inputs));
    if (!options.json) fmt::print("{}", to_text(reports.back()));
    std::fflush(stdout);
  });

  const client::Instance& instance = sampled.instance();
  const bool matches = std::ranges::all_of(reports, &CaseReport::matches);
  if (options.json) {
    fmt::print("{}", to_json(reports, model.device));
  } else {
    fmt::print("{} {} eager on {}.\n", instance.name(), matches ? "matches" : "does not match",
               instance.backend().simulated() ? "the simulator" : instance.device().str());
  }
  return matches;
}

}  // namespace stoker::cli
