#include "client/runtime/instance.h"

#include <c10/util/strides.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "client/release/open_model.h"
#include "client/runtime/caller_tensors.h"
#include "client/runtime/out_forms.h"
#include "client/runtime/setup.h"
#include "client/runtime/tensors.h"
#include "client/runtime/weights.h"

namespace stoker::client {
namespace {

artifact::Bundle ready_to_run(artifact::Bundle bundle) {
  keep_sound_setups(bundle);
  for (artifact::Variant& variant : bundle.variants) use_out_forms(variant.plan);
  return bundle;
}

std::vector<Value> zeros_of(const CallShape& shape, const Backend& backend) {
  std::vector<Value> inputs;
  for (const artifact::GivenInput& input : shape) {
    if (const auto* type = std::get_if<artifact::GivenTensor>(&input)) {
      const at::Tensor tensor = backend.allocate(type->sizes, c10::contiguous_strides(type->sizes),
                                                 scalar_type_of(type->dtype));
      backend.fill_with_zeros(tensor);
      inputs.emplace_back(tensor);
    } else {
      inputs.push_back(constant_value(std::get<artifact::Argument>(input)).value());
    }
  }
  return inputs;
}

bool gives_weights(const LoadOptions& options) {
  const auto* path = std::get_if<std::filesystem::path>(&options.weights);
  return path ? !path->empty() : !std::get<TensorMap>(options.weights).empty();
}

LoadOptions with_weights_of(const OpenedModel& model, LoadOptions options) {
  if (!model.weights.empty()) options.weights = model.weights;
  return options;
}

}  // namespace

Instance::Instance(const std::filesystem::path& bundle, const LoadOptions& options)
    : Instance(open_model(bundle, options.device, !gives_weights(options)), options) {}

Instance::Instance(OpenedModel&& model, const LoadOptions& options)
    : Instance(std::move(model.bundle), model.name, with_weights_of(model, options)) {}

Instance::Instance(artifact::Bundle bundle, std::string name, const LoadOptions& options,
                   std::unique_ptr<Backend> backend)
    : bundle_(ready_to_run(std::move(bundle))),
      name_(std::move(name)),
      backend_(std::move(backend)) {
  try {
    if (bundle_.variants.empty()) throw Error("it has no variant: the bundle is damaged");
    flags_.emplace(bundle_);
    if (!backend_) backend_ = Backend::open(options.device, bundle_);
    load_operator_libraries(options.libraries);
    const InferenceScope inference;
    kernels_.emplace(bundle_, backend_->device(), backend_->simulated());
    error_words_.emplace(backend_->allocate_host_words(ErrorWords::count_in(bundle_)));
    for (const artifact::Variant& variant : bundle_.variants) {
      executors_.emplace_back(variant, *backend_, *kernels_, *error_words_);
      input_views_.emplace_back(variant, backend_->torch_device());
    }
    turns_.emplace(backend_->device());
    if (options.cuda_graphs) graphs_ = std::make_unique<Graphs>(*backend_);
    const TensorMap weights = given_weights(bundle_, options);
    backend_->enter([&](StreamHandle stream) {
      parameters_.emplace(bundle_, weights, *backend_, executors_, stream);
      synchronize(backend_->device(), stream);  // calls may come on any other
    });
    error_words_->raise();
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

Instance::~Instance() {
  try {
    backend_->synchronize();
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
      std::optional<Value> fixed = flags_->value_of(inputs.size());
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
      if (tensor && tensor->defined()) require_dense_on(device(), *tensor);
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

std::shared_ptr<const ShapePlan> Instance::plan_for(std::span<const Value> inputs) {
  const ShapeKey key(inputs, device());
  std::shared_ptr<const ShapePlan> shape = shapes_.find(key.bytes());
  if (shape) return shape;
  const artifact::Selection selection = select(inputs);
  try {
    shape = std::make_shared<ShapePlan>(executors_[selection.variant].prepare_calls(selection));
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
  shapes_.add(key.bytes(), shape);
  return shape;
}

Instance::Outcome Instance::call(std::span<const Value> inputs) {
  if (error_words_->any_set()) check();
  std::vector<Value> completed;  // callers leave out the flags that are attributes
  if (const size_t left_out = flags_->attribute_count();
      left_out > 0 &&
      inputs.size() + left_out == bundle_.variants.front().signature.inputs.size()) {
    inputs = completed = flags_->with_attributes(inputs);
  }
  const std::shared_ptr<const ShapePlan> shape = plan_for(inputs);
  Graphs* const graphs = shape->can_be_captured ? graphs_.get() : nullptr;
  Outcome outcome;
  try {
    const InferenceScope inference;
    backend_->enter([&](StreamHandle stream) {
      const auto run_call = [&](bool is_captured) {
        outcome = run(inputs, *shape, stream, is_captured ? nullptr : graphs);
      };
      graphs || parameters_->has_state() ? turns_->take(stream, run_call) : run_call(false);
    });
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
  return outcome;
}

Instance::Outcome Instance::run(std::span<const Value> inputs, const ShapePlan& shape,
                                StreamHandle stream, Graphs* graphs) const {
  Outcome outcome{.variant = shape.sizes.selection().variant};
  const Executor& executor = executors_[outcome.variant];
  const artifact::Variant& variant = executor.variant();
  const InputViews& input_views = input_views_[outcome.variant];
  input_views.require_captured_layouts(inputs, shape.sizes);
  const CallerTensors tensors(inputs, variant, *backend_);
  const LentTensors& resident = parameters_->of(outcome.variant);

  Sizes sizes = shape.sizes;
  Frame frame(executor, sizes, stream, tensors.added_to(resident));
  outcome.replayed = graphs && graphs->replay(shape, frame, stream);
  if (!outcome.replayed) frame.run(shape.arena);
  outcome.outputs = frame.outputs();
  tensors.write_back();

  for (size_t i = 0; i < outcome.outputs.size(); ++i) {
    const auto* ref = variant.plan.outputs[i].as<artifact::TensorRef>();
    if (!ref) continue;
    auto& output = std::get<at::Tensor>(outcome.outputs[i]);
    if (resident[ref->buffer]) {
      output = output.clone();
    } else if (ref->buffer < variant.plan.parameter_count) {
      output = tensors.as_view_of_original(output, ref->buffer);
    }
  }
  input_views.restore(inputs, sizes, outcome.outputs);
  if (graphs && !outcome.replayed) graphs->observe(executor, shape, tensors.added_to(resident));
  return outcome;
}

void Instance::warmup() {
  try {
    const InferenceScope inference;
    backend_->enter([&](StreamHandle stream) {
      turns_->take(stream, [&](bool is_captured) {
        if (is_captured) throw Error("it cannot warm up while the stream is being captured");
        for (const WarmShape& warm : shapes_to_warm(bundle_)) rehearse(warm, stream);
      });
      synchronize(backend_->device(), stream);
    });
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

void Instance::rehearse(const WarmShape& warm, StreamHandle stream) {
  const std::vector<Value> inputs = zeros_of(warm.inputs, *backend_);
  const std::shared_ptr<const ShapePlan> shape = plan_for(inputs);
  const size_t variant = shape->sizes.selection().variant;
  const Executor& executor = executors_[variant];
  const CallerTensors tensors(inputs, executor.variant(), *backend_);
  const LentTensors lent = tensors.added_to(parameters_->of(variant));
  Sizes sizes = shape->sizes;
  Frame(executor, sizes, stream, lent).rehearse(shape->arena, error_words_->unwatched());
  if (graphs_ && shape->can_be_captured && warm.is_only_one) {
    graphs_->capture_ahead(executor, *shape, lent);
  }
}

void Instance::check() {
  try {
    backend_->synchronize();
    error_words_->raise();
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

void Instance::reset_state() {
  try {
    const InferenceScope inference;
    backend_->enter([&](StreamHandle stream) {
      turns_->take(stream, [&](bool /*is_captured*/) { parameters_->reset_state(*backend_); });
    });
  } catch (const std::exception&) {
    rethrow_with(name_);
  }
}

}  // namespace stoker::client
