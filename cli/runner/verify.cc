#include <ATen/Context.h>
#include <ATen/ops/view_as_real.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <optional>
#include <random>
#include <utility>

#include "cli/runner/commands.h"
#include "cli/runner/comparison.h"
#include "cli/runner/samples.h"
#include "cli/runner/shapes.h"
#include "client/runtime/instance.h"
#include "client/runtime/tensors.h"

namespace stoker::cli {
namespace {

using artifact::GivenTensor;
using client::Precision;

// What a run returned, and its parameters as it left them.
struct Trace {
  std::vector<Value> outputs;
  std::vector<at::Tensor> parameters;
};

at::Tensor copy_as(const at::Tensor& tensor, c10::Device device, c10::ScalarType type) {
  return tensor.to(device, type, /*non_blocking=*/false, /*copy=*/true,
                   c10::MemoryFormat::Contiguous);
}

at::Tensor tensor_from(const std::vector<double>& values, const GivenTensor& type) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()),
                               values.size() * sizeof(double));
  return client::copy_to_tensor({artifact::DType::kFloat64, type.sizes, bytes})
      .to(client::scalar_type_of(type.dtype));
}

void add_missing_weights(const artifact::Signature& signature, TensorMap& weights,
                         std::mt19937_64& random) {
  for (const artifact::Weight& weight : signature.weights) {
    if (client::find_weight(weight, weights).defined()) continue;
    const GivenTensor type{weight.type.dtype, client::fixed_sizes(weight.type)};
    const std::string& name = weight.names.front();
    weights[name] = tensor_from(sample_weight(name, type, random), type);
  }
}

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

std::string shape_label(const artifact::Signature& signature, const artifact::Selection& selection,
                        std::span<const Value> inputs) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < signature.symbols.size(); ++i) {
    if (!selection.bound[i]) continue;
    parts.push_back(fmt::format("{}={}", signature.symbols[i].name, selection.symbols[i]));
  }
  if (!parts.empty()) return fmt::to_string(fmt::join(parts, ","));
  for (const Value& input : inputs) {
    if (const auto* tensor = std::get_if<at::Tensor>(&input)) {
      parts.push_back(client::describe(*tensor));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

class Verifier {
 public:
  Verifier(client::Instance& instance, TensorMap weights, uint64_t seed)
      : instance_(instance), weights_(std::move(weights)), seed_(seed) {}

  // Nothing says which integers a model takes, so narrow them until eager accepts them. That is
  // tried on the CPU, because on a GPU a bad index ends the process's use of the device.
  std::vector<Value> random_inputs(const CallShape& shape, std::mt19937_64& random) const {
    const artifact::Selection selection =
        select_variant(instance_.bundle(), instance_.name(), shape);
    const artifact::Variant& variant = instance_.bundle().variants[selection.variant];
    const std::vector<int64_t> limits = index_limits(variant);
    const auto draw = [&](int64_t min, int64_t limit) {
      std::vector<Value> inputs;
      for (size_t i = 0; i < shape.size(); ++i) {
        const auto* type = std::get_if<GivenTensor>(&shape[i]);
        if (!type) {
          inputs.push_back(client::constant_value(std::get<artifact::Argument>(shape[i])).value());
          continue;
        }
        const std::vector<double> values = sample_input(variant.signature.inputs[i].name, *type,
                                                        {min, std::min(limit, limits[i])}, random);
        inputs.emplace_back(tensor_from(values, *type).to(instance_.device()));
      }
      return inputs;
    };

    for (const auto [min, limit] : {IntegerRange{0, INT64_MAX}, {1, INT64_MAX}, {0, 2}}) {
      std::vector<Value> inputs = draw(min, limit);
      try {
        run_graph(parameters(variant, inputs), selection, c10::kCPU, Precision::kAsCaptured);
        return inputs;
      } catch (const Error&) {  // `check` reports the last failure
      }
    }
    return draw(0, 1);
  }

  CaseReport check(const std::vector<Value>& inputs) {
    const artifact::Selection selection = instance_.select(inputs);
    const artifact::Variant& variant = instance_.bundle().variants[selection.variant];
    CaseReport report{.shape = shape_label(variant.signature, selection, inputs)};

    const std::vector<at::Tensor> before = parameters(variant, inputs);
    Trace eager;
    try {
      eager = run_graph(before, selection, instance_.device(), Precision::kAsCaptured);
    } catch (const Error&) {
      client::rethrow_with(instance_.name() + ": eager PyTorch fails on these inputs");
    }
    Trace exact = eager;
    try {
      exact = run_graph(before, selection, instance_.device(), Precision::kFloat64);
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
  std::vector<at::Tensor> parameters(const artifact::Variant& variant,
                                     std::span<const Value> inputs) const {
    std::vector<at::Tensor> tensors;
    for (const Value& input : inputs) {
      if (const auto* tensor = std::get_if<at::Tensor>(&input)) tensors.push_back(*tensor);
    }
    for (const artifact::Weight& weight : variant.signature.weights) {
      tensors.push_back(client::find_weight(weight, weights_));
    }
    for (const artifact::Constant& constant : variant.signature.constants) {
      tensors.push_back(client::tensor_from(constant));
    }
    return tensors;
  }

  Trace run_graph(const std::vector<at::Tensor>& parameters, const artifact::Selection& selection,
                  c10::Device device, Precision precision) const {
    Trace trace;
    std::vector<client::DeviceTensor> buffers;
    for (const at::Tensor& parameter : parameters) {
      const c10::ScalarType type = parameter.scalar_type();
      trace.parameters.push_back(copy_as(
          parameter, device, precision == Precision::kFloat64 ? client::widen(type) : type));
      buffers.push_back({trace.parameters.back().alias()});
    }
    const client::Executor executor(instance_.bundle().variants[selection.variant], device,
                                    precision);
    at::manual_seed(seed_);
    trace.outputs = executor.run(std::move(buffers), selection);
    return trace;
  }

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
    for (const client::DeviceTensor& stored : instance_.parameters(outcome.variant)) {
      trace.parameters.push_back(stored.tensor);
    }
    return trace;
  }

  client::Instance& instance_;
  TensorMap weights_;
  uint64_t seed_;
};

}  // namespace

bool verify(const ModelOptions& model, const VerifyOptions& options) {
  artifact::Bundle bundle = artifact::read_bundle(model.bundle);
  const artifact::Signature signature = bundle.variants.at(0).signature;
  std::mt19937_64 random(options.seed);
  std::vector<CallShape> shapes;
  for (const std::string& text : options.shapes)
    shapes.push_back(parse_shape(text, bundle, random));
  if (shapes.empty() && model.inputs.empty()) shapes = sample_shapes(bundle, random);

  TensorMap weights = client::given_weights(bundle, {.weights = model.weights});
  if (model.weights.empty()) add_missing_weights(signature, weights, random);
  client::Instance instance(
      std::move(bundle), model.bundle.stem().string(),
      {.weights = weights, .device = model.device, .libraries = model.libraries});
  add_missing_weights(signature, weights, random);  // those that only the graph uses

  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowTF32CuDNN(false);
  const client::InferenceScope inference;
  Verifier verifier(instance, std::move(weights), options.seed);
  std::vector<CaseReport> reports;
  const auto check = [&](const std::vector<Value>& inputs) {
    reports.push_back(verifier.check(inputs));
    if (!options.json) fmt::print("{}", to_text(reports.back()));
    std::fflush(stdout);
  };
  if (!model.inputs.empty()) check(instance.bind(client::read_safetensors(model.inputs)));
  for (const CallShape& shape : shapes) check(verifier.random_inputs(shape, random));

  const bool matches = std::ranges::all_of(reports, &CaseReport::matches);
  if (options.json) {
    fmt::print("{}", to_json(reports, model.device));
  } else {
    fmt::print("{} {} eager on {}.\n", instance.name(), matches ? "matches" : "does not match",
               model.device == "sim" ? "the simulator" : instance.device().str());
  }
  return matches;
}

}  // namespace stoker::cli
