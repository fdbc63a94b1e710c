#include "client/runtime/instance.h"

#include <c10/util/strides.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "client/runtime/layout.h"
#include "client/runtime/operator_call.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

// A tensor that the caller passed, in the order of the plan's parameters.
struct TensorInput {
  const std::string& name;
  const at::Tensor& tensor;
  bool mutated;
};

std::vector<TensorInput> tensors_among(std::span<const Value> inputs,
                                       const artifact::Variant& variant) {
  std::vector<TensorInput> tensors;
  tensors.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, expected] = variant.signature.inputs[i];
    if (!std::holds_alternative<artifact::TensorType>(expected)) continue;
    tensors.push_back(
        {name, std::get<at::Tensor>(inputs[i]), variant.plan.buffers.at(tensors.size()).mutated});
  }
  return tensors;
}

// The plan was compiled as if a write to one element could change no other.
void require_unshared(const TensorInput& written, std::span<const TensorInput> inputs) {
  const Layout memory = memory_of(written.tensor);
  if (may_overlap_itself(memory)) {
    throw GuardError(fmt::format(
        "the model writes {}, whose elements share memory.\nPass a clone of it.", written.name));
  }
  for (const TensorInput& other : inputs) {
    if (&other != &written && may_overlap(memory, memory_of(other.tensor))) {
      throw GuardError(
          fmt::format("the model writes {}, which shares memory with {}.\nPass a clone of one.",
                      written.name, other.name));
    }
  }
}

// Moves an output that views `used`, which may be a copy of the caller's tensor, onto the original.
at::Tensor alias_original(const at::Tensor& output, const at::Tensor& used,
                          const at::Tensor& original) {
  if (used.is_same(original)) return output;
  if (output.is_same(used)) return original;
  const std::optional<Layout> view = view_of_original(layout_of(output), layout_of(original));
  return view ? original.as_strided(view->sizes, view->strides, view->offset) : output;
}

// The one value that every variant expects of a scalar input.
std::optional<Value> fixed_value(const artifact::Bundle& bundle, size_t input) {
  const auto& expected = bundle.variants.front().signature.inputs[input].expected;
  const auto* scalar = std::get_if<artifact::Argument>(&expected);
  const auto agrees = [&](const artifact::Variant& variant) {
    return variant.signature.inputs[input].expected == expected;
  };
  if (!scalar || !std::ranges::all_of(bundle.variants, agrees)) return std::nullopt;
  return constant_value(*scalar);
}

}  // namespace

Instance::Instance(const std::filesystem::path& bundle, const LoadOptions& options)
    : Instance(artifact::read_bundle(bundle), bundle.stem().string(), options) {}

Instance::Instance(artifact::Bundle bundle, std::string name, const LoadOptions& options)
    : bundle_(std::move(bundle)), name_(std::move(name)) {
  try {
    if (bundle_.variants.empty()) throw Error("it has no variant: the bundle is damaged");
    backend_ = Backend::open(options.device, bundle_);
    load_operator_libraries(options.libraries);
    const InferenceScope inference;
    kernels_.emplace(bundle_, backend_->device(), backend_->simulated());
    error_words_.emplace(backend_->allocate_host_words(ErrorWords::count_in(bundle_)));
    for (const artifact::Variant& variant : bundle_.variants) {
      executors_.emplace_back(variant, *backend_, *kernels_, *error_words_);
    }
    parameters_.emplace(bundle_, given_weights(bundle_, options), *backend_);
    backend_->device().synchronize();  // calls may come on any stream
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

Instance::~Instance() {
  try {
    backend_->device().synchronize();
  } catch (const Error&) {  // a failed device runs nothing more
  }
}

std::vector<Value> Instance::bind(const TensorMap& named) const {
  const std::vector<artifact::Input>& declared = bundle_.variants.front().signature.inputs;
  const std::vector<std::string> names = input_names();
  const auto refusal = [&](const std::string& name, std::string_view problem) {
    return GuardError(fmt::format("{}: input \"{}\" {}. This model takes: {}.", name_, name,
                                  problem, fmt::join(names, ", ")));
  };
  for (const auto& [name, tensor] : named) {
    if (std::ranges::count(names, name) == 0) throw refusal(name, "is unknown");
  }

  std::vector<Value> inputs;
  for (const auto& [name, expected] : declared) {
    const auto given = named.find(name);
    if (given == named.end()) {
      std::optional<Value> fixed = fixed_value(bundle_, inputs.size());
      if (!fixed) throw refusal(name, "is missing");
      inputs.push_back(*std::move(fixed));
    } else if (std::holds_alternative<artifact::Argument>(expected) && given->second.dim() == 0) {
      inputs.push_back(to_number(given->second));
    } else {
      // The model may write it, and a mapped file cannot be written.
      inputs.emplace_back(given->second.to(device(), given->second.scalar_type(),
                                           /*non_blocking=*/false, /*copy=*/true));
    }
  }
  return inputs;
}

std::vector<std::string> Instance::input_names() const {
  std::vector<std::string> names;
  for (const artifact::Input& input : bundle_.variants.front().signature.inputs) {
    names.push_back(input.name);
  }
  return names;
}

artifact::Selection Instance::select(std::span<const Value> inputs) const {
  const std::vector<artifact::Input>& declared = bundle_.variants.front().signature.inputs;
  std::vector<artifact::GivenInput> given;
  given.reserve(inputs.size());
  for (const Value& input : inputs) {
    try {
      const auto* tensor = std::get_if<at::Tensor>(&input);
      if (tensor && tensor->defined()) {
        if (tensor->layout() != c10::kStrided || tensor->is_nested()) {
          throw Error("it is sparse or nested.\nPass a dense tensor.");
        }
        if (tensor->device() != device()) {
          throw Error(fmt::format("it is on {}, but the model takes tensors on {}.\nMove it there.",
                                  tensor->device().str(), device().str()));
        }
      }
      given.push_back(to_given(input));
    } catch (const Error& error) {
      const size_t i = given.size();
      throw GuardError(fmt::format("{}: input {}: {}", name_,
                                   i < declared.size() ? declared[i].name : std::to_string(i),
                                   error.what()));
    }
  }
  return select_variant(bundle_, name_, given);
}

Instance::Outcome Instance::call(std::span<const Value> inputs) {
  if (error_words_->any_set()) check();
  artifact::Selection selection = select(inputs);
  Outcome outcome{.variant = selection.variant};
  try {
    const std::unique_lock lock = lock_state();
    const InferenceScope inference;
    backend_->enter(
        [&](StreamHandle stream) { outcome.outputs = run(inputs, std::move(selection), stream); });
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
  return outcome;
}

std::vector<Value> Instance::run(std::span<const Value> inputs, artifact::Selection selection,
                                 StreamHandle stream) const {
  const size_t index = selection.variant;
  const artifact::Variant& variant = bundle_.variants[index];
  const std::vector<TensorInput> tensors = tensors_among(inputs, variant);

  std::vector<DeviceTensor> used;
  used.reserve(tensors.size());
  for (const TensorInput& input : tensors) {
    if (input.mutated) require_unshared(input, tensors);
    used.push_back(backend_->conform(input.tensor, c10::contiguous_strides(input.tensor.sizes())));
  }
  std::vector<DeviceTensor> buffers;
  buffers.reserve(variant.plan.buffers.size());
  buffers.insert(buffers.end(), used.begin(), used.end());
  buffers.insert(buffers.end(), parameters(index).begin(), parameters(index).end());

  std::vector<Value> outputs =
      executors_[index].run(std::move(buffers), std::move(selection), stream);

  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].mutated) continue;
    const at::Tensor& original = tensors[i].tensor;
    if (!used[i].tensor.is_same(original)) original.copy_(used[i].tensor);
    // Autograd must learn of the write, in case it saved this tensor.
    if (!original.is_inference()) original.unsafeGetTensorImpl()->bump_version();
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto* ref = variant.plan.outputs[i].as<artifact::TensorRef>();
    if (!ref || ref->buffer >= variant.plan.parameter_count) continue;
    auto& output = std::get<at::Tensor>(outputs[i]);
    output = std::cmp_less(ref->buffer, tensors.size())
                 ? alias_original(output, used[ref->buffer].tensor, tensors[ref->buffer].tensor)
                 : output.clone();
  }
  return outputs;
}

void Instance::check() {
  try {
    backend_->device().synchronize();
    error_words_->raise();
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

void Instance::reset_state() {
  try {
    const std::unique_lock lock = lock_state();
    const InferenceScope inference;
    parameters_->reset_state();
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

std::unique_lock<std::mutex> Instance::lock_state() {
  return parameters_->has_state() ? std::unique_lock(state_mutex_) : std::unique_lock<std::mutex>();
}

}  // namespace stoker::client
