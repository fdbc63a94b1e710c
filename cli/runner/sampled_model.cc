#include "cli/runner/sampled_model.h"

#include <ATen/Context.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "cli/runner/samples.h"
#include "client/release/open_model.h"
#include "client/runtime/tensors.h"
#include "client/runtime/weights.h"

namespace stoker::cli {
namespace {

using artifact::GivenTensor;
using client::Precision;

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

}  // namespace

SampledModel::SampledModel(const SampleOptions& options)
    : inputs_(options.model.inputs),
      seed_(options.seed),
      random_(options.seed),
      device_(options.model.device) {
  const ModelOptions& model = options.model;
  client::OpenedModel opened =
      client::open_model(model.bundle, model.device, model.weights.empty());
  artifact::Bundle& bundle = opened.bundle;
  const std::filesystem::path weights = model.weights.empty() ? opened.weights : model.weights;
  const artifact::Signature signature = bundle.variants.at(0).signature;
  for (const std::string& text : options.shapes) {
    shapes_.push_back(parse_shape(text, bundle, random_));
  }
  if (shapes_.empty() && inputs_.empty()) shapes_ = sample_shapes(bundle, random_);

  weights_ = client::given_weights(bundle, {.weights = weights});
  if (weights.empty()) add_missing_weights(signature, weights_, random_);
  instance_.emplace(std::move(bundle), opened.name,
                    LoadOptions{.weights = weights_,
                                .device = model.device,
                                .libraries = model.libraries,
                                .cuda_graphs = model.cuda_graphs});
  add_missing_weights(signature, weights_, random_);  // those that only the graph uses
}

void SampledModel::for_each_call(const std::function<void(const std::vector<Value>&)>& visit) {
  if (!inputs_.empty()) visit(instance_->bind(client::read_safetensors(inputs_)));
  for (const CallShape& shape : shapes_) visit(random_inputs(shape));
}

// Nothing says which integers a model takes, so narrow them until eager accepts them. That is
// tried on the CPU, because on a GPU a bad index ends the process's use of the device.
std::vector<Value> SampledModel::random_inputs(const CallShape& shape) {
  const artifact::Selection selection =
      select_variant(instance_->bundle(), instance_->name(), shape);
  const artifact::Variant& variant = instance_->bundle().variants[selection.variant];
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
                                                      {min, std::min(limit, limits[i])}, random_);
      inputs.emplace_back(tensor_from(values, *type).to(instance_->device()));
    }
    return inputs;
  };

  for (const auto [min, limit] : {IntegerRange{0, INT64_MAX}, {1, INT64_MAX}, {0, 2}}) {
    std::vector<Value> inputs = draw(min, limit);
    try {
      run_graph(variant, parameters(variant, inputs), selection, c10::kCPU, Precision::kAsCaptured);
      return inputs;
    } catch (const Error&) {  // the command reports the last failure
    }
  }
  return draw(0, 1);
}

std::vector<at::Tensor> SampledModel::parameters(const artifact::Variant& variant,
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

Trace SampledModel::run_graph(const artifact::Variant& variant,
                              const std::vector<at::Tensor>& parameters,
                              const artifact::Selection& selection, c10::Device device,
                              Precision precision) const {
  Trace trace;
  std::vector<client::DeviceTensor> buffers;
  for (const at::Tensor& parameter : parameters) {
    const c10::ScalarType type = parameter.scalar_type();
    trace.parameters.push_back(
        copy_as(parameter, device, precision == Precision::kFloat64 ? client::widen(type) : type));
    buffers.push_back({trace.parameters.back().alias()});
  }
  const client::Executor executor(variant, device, precision);
  at::manual_seed(seed_);
  trace.outputs = executor.run(std::move(buffers), selection);
  return trace;
}

std::vector<Value> SampledModel::run_bundle(artifact::Bundle bundle,
                                            std::vector<Value> inputs) const {
  const bool has_weights = !bundle.variants.front().signature.weights.empty();
  client::Instance other(std::move(bundle), instance_->name(),
                         {.weights = has_weights ? weights_ : TensorMap(), .device = device_});
  for (Value& input : inputs) {
    if (auto* tensor = std::get_if<at::Tensor>(&input)) *tensor = tensor->clone();
  }
  at::manual_seed(seed_);
  std::vector<Value> outputs = other.call(inputs).outputs;
  other.check();
  return outputs;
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

at::Tensor copy_as(const at::Tensor& tensor, c10::Device device, c10::ScalarType type) {
  return tensor.to(device, type, /*non_blocking=*/false, /*copy=*/true,
                   c10::MemoryFormat::Contiguous);
}

}  // namespace stoker::cli
