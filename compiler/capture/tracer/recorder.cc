#include "compiler/capture/tracer/recorder.h"

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/DefaultDtype.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "compiler/capture/operator_effects.h"
#include "compiler/capture/tracer/arguments.h"
#include "compiler/capture/tracer/gpu_disguise.h"
#include "compiler/capture/tracer/refusals.h"
#include "compiler/capture/tracer/trace_builder.h"
#include "compiler/capture/tracer/traced_tensor.h"
#include "compiler/capture/tracer/user_code.h"

namespace stoker::compiler {
namespace {

using artifact::BufferId;
using artifact::Call;
using artifact::Shape;
using artifact::TensorRef;
using c10::IValue;

// The one free key above autograd, where `linear` and `reshape` are still whole.
constexpr c10::DispatchKey kKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

// They give a view or a copy, as the strides decide.
const std::set<std::string_view> kViewOrCopy = {"contiguous", "flatten",    "ravel",
                                                "reshape",    "reshape_as", "to"};

constexpr const char* kForeignMemory =
    "it makes a tensor with from_blob() or data(), whose memory a trace cannot follow.\nMake the "
    "tensor outside the function, or use detach().";

bool borrows_memory(const at::Tensor& tensor) {
  return tensor.storage().use_count() > 1 || !tensor.storage().resizable();
}

void for_each_tensor(IValue& value, const std::function<void(at::Tensor&)>& visit) {
  if (value.isTensor()) visit(value.toTensor());
  if (!value.isList()) return;
  c10::impl::GenericList list = value.toList();
  for (size_t i = 0; i < list.size(); ++i) {
    IValue item = list.get(i);
    for_each_tensor(item, visit);
    list.set(i, std::move(item));
  }
}

bool gives_host_value(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    const c10::TypePtr& type = result.type();
    const c10::TypePtr& item = type->containedTypes().empty() ? type : type->containedType(0);
    return item->kind() != c10::TensorType::Kind;
  });
}

void restore(at::Tensor tensor, at::Tensor before) {
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) != 0) continue;  // copy_ refuses an expanded tensor
    tensor = tensor.slice(axis, 0, 1);
    before = before.slice(axis, 0, 1);
  }
  tensor.copy_(before);
}

// Whether an operator fails may depend on values, so a function that went on would bake that in.
void call_or_refuse(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  try {
    op.callBoxed(stack);
  } catch (const c10::Error& error) {
    throw Error(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

class Recorder {
 public:
  Recorder(Point point, const RecordOptions& options, const GpuDisguise& disguise)
      : builder_(std::move(point), options.with_stacks), options_(options), disguise_(disguise) {}

  at::Tensor add_input(const TracedInput& input) {
    const BufferId id = add_buffer(input.tensor, input.shape);
    parameters_.push_back({.buffer = id, .tensor = input.tensor, .is_input = true});
    return wrap(input.tensor, id, "the input " + input.name);
  }

  // Puts the real tensor in place of a traced one.
  BufferId read(at::Tensor& tensor) {
    if (const auto* traced = dynamic_cast<const TracedTensor*>(tensor.unsafeGetTensorImpl())) {
      if (traced->contents().ledger != builder_.ledger())
        throw Error("it uses a tensor of another call");
      const BufferId id = traced->contents().buffer;
      tensor = at::Tensor(traced->contents().real);
      return id;
    }
    const auto [entry, is_new] = reached_.try_emplace(tensor.unsafeGetTensorImpl());
    if (is_new) {
      entry->second = add_buffer(tensor, type_of(tensor).shape);
      parameters_.push_back({.buffer = entry->second, .tensor = tensor});
      if (borrows_memory(tensor)) parameters_.back().first_use = CallStack::here();
      // The data() of a disguised weight keeps the disguise.
      if (tensor.device() != tensor.storage().device()) throw Error(kForeignMemory);
    }
    return entry->second;
  }

  void add_output(at::Tensor output) {
    builder_.add_output(output.defined() ? artifact::Argument{TensorRef{read(output), {}}}
                                         : artifact::Argument{artifact::Marker::kNone});
  }

  void intercept(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    const c10::impl::ExcludeDispatchKeyGuard not_again(kKey);
    const at::AutoDispatchBelowADInplaceOrView no_tracking;
    disguise_.take_off();
    const auto put_back = c10::make_scope_exit([&] { disguise_.put_on(); });
    try {
      run(op, stack);
    } catch (const Error& error) {
      refusal_.emplace(operator_name(op.schema()) + ": " + error.what());
      throw Refusal(*refusal_);
    } catch (const std::exception& error) {
      throw_if_internal(error);
      throw;
    }
  }

  // Latest first, since a copy that was taken later may hold an earlier write.
  void undo_effects() {
    for (const auto& [index, before] : backups_ | std::views::reverse) {
      const at::Tensor& tensor = parameters_[index].tensor;
      // If only we hold it, nobody would see, and the memory of a from_blob() may be gone.
      if (tensor.use_count() == 1 && tensor.storage().use_count() == 1) continue;
      if (tensor.sizes() == before.sizes()) restore(tensor, before);
    }
    for (auto& [generator, state] : generators_) {
      const std::scoped_lock lock(generator.mutex());
      generator.set_state(state);
    }
  }

  Recording finish() && {
    if (refusal_) throw refusal_->with_line();
    if (builder_.ledger().use_count() > 1) {  // each traced tensor has a share
      throw Error(
          "it keeps a tensor for a later call, which a compiled model would not.\nMake the tensor "
          "beforehand, and write it in place with copy_().");
    }
    Recording recording;
    std::vector<BufferId> buffers;
    for (Parameter& parameter : parameters_) {
      buffers.push_back(parameter.buffer);
      if (parameter.is_input) continue;
      const ReachedTensor& reached = recording.reached.emplace_back(ReachedTensor{
          .is_written = parameter.is_written, .is_temporary = parameter.tensor.use_count() == 1});
      if (reached.is_temporary && (reached.is_written || borrows_memory(parameter.tensor))) {
        throw Error(parameter.first_use.explain(kForeignMemory));
      }
      recording.reached.back().tensor = std::move(parameter.tensor);
    }
    recording.trace = std::move(builder_).finish(buffers);
    return recording;
  }

 private:
  struct Parameter {
    BufferId buffer = 0;
    at::Tensor tensor;
    bool is_input = false;
    bool is_written = false;
    CallStack first_use;  // if it may be refused
  };
  struct Operand {
    at::Tensor given;
    at::Tensor real;
    BufferId buffer;
    bool is_written = false;
  };
  using Operands = std::vector<Operand>;

  const Shape& shape_of(BufferId id) const { return builder_.graph().buffers[id].type.shape; }

  BufferId add_buffer(const at::Tensor& real, Shape shape) {
    return builder_.add_buffer({type_of(real).dtype, std::move(shape)});
  }

  at::Tensor wrap(const at::Tensor& real, BufferId id, std::string label) {
    return at::detail::make_tensor<TracedTensor>(TracedTensor::Contents{
        real.getIntrusivePtr(), id, shape_of(id), std::move(label), builder_.ledger(),
        options_.poses_as_gpu ? GpuDisguise::kDevice : real.device()});
  }

  void run(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    refuse_autocast();
    const c10::FunctionSchema& schema = op.schema();
    const size_t start = stack.size() - schema.arguments().size();
    Operands operands;
    Call call =
        read_call(schema, std::span(stack).subspan(start), *builder_.ledger(), [&](at::Tensor& x) {
          at::Tensor given = x;
          const BufferId id = read(x);
          operands.push_back({std::move(given), x, id});
          return id;
        });
    const at::Tensor* first = operands.empty() ? nullptr : &operands.front().real;
    // torch::nn's attention asks this, to tell self-attention from the other kinds.
    const bool compares = call.op == kEqual && operands.size() == 2;
    const bool compares_with_itself = compares && operands[0].buffer == operands[1].buffer;
    const OperatorTraits traits{
        .gives_host_value = gives_host_value(schema),
        .is_foregone =
            compares_with_itself || (compares && first->sizes() != operands[1].real.sizes()),
        .has_dynamic_shape = op.hasTag(at::Tag::dynamic_output_shape),
        .changes_layout = op.hasTag(at::Tag::inplace_view),
        .reads_whole_memory = !first || (first->is_contiguous() && first->storage_offset() == 0),
        .has_other_default_dtype = c10::get_default_dtype_as_scalartype() != c10::kFloat};
    refuse_untraceable(call, builder_.graph(), traits);
    prepare_to_undo(call, operands, op.hasTag(at::Tag::nondeterministic_seeded));

    for (IValue& argument : std::span(stack).subspan(start)) {
      if (options_.poses_as_gpu && argument.isDevice()) argument = c10::Device(c10::kCPU);
    }

    call_or_refuse(op, stack);

    if (compares_with_itself) {
      stack.back() = true;
      return builder_.add_step(std::move(call));
    }
    if (traits.gives_host_value) {
      if (builder_.is_symbolic(call) && (compares || call.op.find("size") != std::string::npos)) {
        builder_.ledger()->lose_track(call.op + " makes a plain value of a size");
      }
      return;
    }
    std::vector<at::Tensor> results;
    const std::span returned = std::span(stack).subspan(start);
    for (IValue& value : returned) {
      for_each_tensor(value, [&](at::Tensor& result) { results.push_back(result); });
    }
    trace_call(std::move(call), operands, results, op.hasTag(at::Tag::pointwise));
    auto next = results.begin();
    for (IValue& value : returned) {
      for_each_tensor(value, [&](at::Tensor& result) { result = *next++; });
    }
  }

  // Adds the call to the graph, and puts traced tensors in place of its results.
  void trace_call(Call call, const Operands& operands, std::vector<at::Tensor>& results,
                  bool is_pointwise) {
    for (const Operand& operand : operands) {
      if (operand.is_written && type_of(operand.real).shape != builder_.shape_now(operand.buffer)) {
        throw Error("it resizes a tensor.\nUse the form that returns a new one.");
      }
    }
    std::vector<Shape> actual;
    for (const at::Tensor& result : results) {
      actual.push_back(result.defined() ? type_of(result).shape : Shape());
    }
    const std::vector<Shape> shapes = builder_.shapes_of(call, std::move(actual), is_pointwise);
    const bool writes = std::ranges::any_of(operands, &Operand::is_written);
    const std::string label = "the result of " + call.op;
    for (size_t i = 0; i < results.size(); ++i) {
      at::Tensor& result = results[i];
      const auto same = std::ranges::find_if(operands, [&](const Operand& operand) {
        return result.is_same(operand.real) && (operand.is_written || results.size() == 1);
      });
      if (!result.defined() || same != operands.end()) {
        if (result.defined()) result = same->given;
        // As `to` and `dropout` do when there is nothing to do.
        if (result.defined() && !writes) return;
        call.results.emplace_back(artifact::Ignored{});
        continue;
      }
      settle_aliasing(call, operands, result);
      const BufferId id = add_buffer(result, shapes[i]);
      call.results.emplace_back(artifact::BufferResult{id});
      result = wrap(result, id, label);
    }
    builder_.add_step(std::move(call));
  }

  // The graph has no strides, from which the compiler could tell a copy from a view.
  void settle_aliasing(Call& call, const Operands& operands, const at::Tensor& result) {
    const bool is_view = std::ranges::any_of(
        operands, [&](const Operand& operand) { return result.is_alias_of(operand.real); });
    const std::string_view name = aten_name(call.op);
    if (is_view && !may_return_alias(name)) {
      throw Error("its result shares memory with an argument.\nHave it return a clone.");
    }
    if (is_view || !kViewOrCopy.contains(name)) return;
    const Operand& source = operands.front();
    if (source.real.scalar_type() != result.scalar_type()) return;
    const BufferId copy = add_buffer(source.real, shape_of(source.buffer));
    builder_.add_step({.op = "aten.clone.default",
                       .arguments = {call.arguments.front()},
                       .results = {artifact::BufferResult{copy}}});
    call.arguments.front().value = {TensorRef{copy, {}}};
  }

  void prepare_to_undo(const Call& call, Operands& operands, bool is_random) {
    for (const artifact::NamedArgument& named : call.arguments) {
      if (!named.written) continue;
      for_each_buffer(named.value, [&](BufferId id) {
        for (Operand& operand : operands) operand.is_written |= operand.buffer == id;
      });
    }
    for (const Operand& operand : operands) {
      if (!operand.is_written) continue;
      for (size_t index = 0; index < parameters_.size(); ++index) {
        Parameter& parameter = parameters_[index];
        if (parameter.is_written || !parameter.tensor.is_alias_of(operand.real)) continue;
        parameter.is_written = true;
        backups_.emplace_back(index, parameter.tensor.clone());
      }
    }
    if (!is_random || !generators_.empty()) return;
    std::vector<c10::Device> devices{c10::kCPU};
    for (const Parameter& parameter : parameters_) {
      const c10::Device device = parameter.tensor.device();
      if (std::ranges::count(devices, device) == 0) devices.push_back(device);
    }
    for (const c10::Device device : devices) {
      at::Generator generator = at::globalContext().defaultGenerator(device);
      const std::scoped_lock lock(generator.mutex());
      generators_.emplace_back(generator, generator.get_state());
    }
  }

  TraceBuilder builder_;
  const RecordOptions& options_;
  const GpuDisguise& disguise_;
  std::vector<Parameter> parameters_;
  std::map<const c10::TensorImpl*, BufferId> reached_;
  std::vector<std::pair<size_t, at::Tensor>> backups_;  // of the parameters that were written
  std::vector<std::pair<at::Generator, at::Tensor>> generators_;
  std::optional<Refusal> refusal_;
};

thread_local Recorder* current = nullptr;

void intercept(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  // `at::launch` passes the key on to another thread.
  if (!current) throw Error("a traced function must call its operators on one thread");
  current->intercept(op, *stack);
}

// On first use, so that a program which only loads bundles leaves the key to others.
void register_fallback() {
  [[maybe_unused]] static const torch::Library* const library = [] {
    auto* made = new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__);
    made->fallback(torch::CppFunction::makeFromBoxedFunction<&intercept>());
    return made;
  }();
}

}  // namespace

Recording record(TracedFunction function, std::span<const TracedInput> inputs, Point point,
                 const RecordOptions& options) {
  ensure(!current, "recordings are nested");
  register_fallback();
  const c10::NoGradGuard no_gradients;
  GpuDisguise disguise;
  if (options.poses_as_gpu) {
    for (const at::Tensor& tensor : options.weights) disguise.add(*tensor.unsafeGetTensorImpl());
    for (const at::Tensor& tensor : options.constants) disguise.add(*tensor.unsafeGetTensorImpl());
  }
  Recorder recorder(std::move(point), options, disguise);
  {
    const auto undo = c10::make_scope_exit([&] {
      current = nullptr;
      disguise.take_off();
      const at::AutoDispatchBelowADInplaceOrView no_tracking;
      recorder.undo_effects();
    });
    std::vector<at::Tensor> traced;
    for (const TracedInput& input : inputs) traced.push_back(recorder.add_input(input));
    for (at::Tensor weight : options.weights) recorder.read(weight);
    current = &recorder;
    const c10::impl::IncludeDispatchKeyGuard recording(kKey);
    std::vector<at::Tensor> outputs;
    disguise.put_on();
    run_user_code([&] { outputs = function(traced); });
    disguise.take_off();
    for (const at::Tensor& output : outputs) recorder.add_output(output);
  }
  return std::move(recorder).finish();
}

bool is_recording() { return current != nullptr; }

void refuse_autocast() {
  if (!c10::impl::tls_is_dispatch_keyset_excluded(c10::autocast_dispatch_keyset)) {
    throw Error("autocast is on, and a trace would not see its casts.\nCast with to() instead.");
  }
}

}  // namespace stoker::compiler
