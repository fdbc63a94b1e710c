#include "client/runtime/frame.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "client/runtime/setup.h"
#include "client/runtime/step_effects.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::BufferId;
using artifact::TensorRef;

// Whether writing it, or handing it to the caller, can affect nobody else.
bool is_exclusive(const at::Tensor& tensor) {
  return tensor.use_count() == 1 && tensor.storage().use_count() == 1;
}

bool writes_state(const artifact::Step& step, const artifact::Variant& variant) {
  bool writes = false;
  for_each_written(step, [&](BufferId buffer) {
    writes |= buffer >= first_stored(variant) && buffer < variant.plan.parameter_count;
  });
  return writes;
}

bool gives_symbol(const artifact::Step& step) {
  return std::visit(
      [](const auto& alternative) {
        if constexpr (requires { alternative.results; }) {
          return std::ranges::any_of(alternative.results, [](const artifact::Result& result) {
            return std::holds_alternative<artifact::SymbolResult>(result);
          });
        }
        return false;
      },
      step);
}

}  // namespace

Frame::Frame(const Executor& executor, Sizes& sizes, StreamHandle stream, LentTensors lent)
    : Frame(executor, executor.main_, sizes, stream, std::move(lent)) {}

Frame::Frame(const Executor& executor, const Block& block, Sizes& sizes, StreamHandle stream,
             LentTensors lent)
    : executor_(executor),
      backend_(executor.backend_),
      simulated_(backend_ && backend_->simulated()),
      block_(block),
      sizes_(sizes),
      stream_(stream),
      lent_(std::move(lent)),
      owned_(block.buffers.size()),
      addresses_(block.buffers.size()) {
  lent_.resize(block.buffers.size());
}

void Frame::run(const ArenaLayout& layout) {
  open_arena(layout);
  for (size_t i = block_.program->setup_steps; i < block_.steps.size(); ++i) {
    run_step(i);
    release_after(i);
  }
  arena_.reset();
}

void Frame::rehearse(const ArenaLayout& layout, unsigned* error_word) {
  error_word_override_ = error_word;
  open_arena(layout);
  for (size_t i = block_.program->setup_steps; i < block_.steps.size(); ++i) {
    const artifact::Step& step = block_.program->steps[i];
    // The kernels after a check rely on it.
    const auto* check = std::get_if<artifact::Check>(&step);
    if (check && sizes_.evaluate(check->condition) == 0) return;
    if (only_queues_work(step) && !writes_state(step, executor_.variant_)) {
      run_step(i);
    } else if (!stand_in_for(step)) {
      return;
    }
    release_after(i);
  }
}

// False if later steps need a size that only this one could give.
bool Frame::stand_in_for(const artifact::Step& step) {
  bool possible = !gives_symbol(step);
  for_each_buffer(step, [&](BufferId buffer) {
    possible &= sizes_.knows(block_.buffers[buffer].shape);
    if (possible && !lent_[buffer]) backend_->fill_with_zeros(tensor_in(buffer));
  });
  return possible;
}

std::vector<Value> Frame::run_whole(std::vector<DeviceTensor> parameters) {
  if (std::cmp_not_equal(parameters.size(), block_.program->parameter_count)) {
    throw Error("a program is given the wrong number of parameters: the bundle is damaged");
  }
  std::ranges::move(parameters, owned_.begin());
  for (size_t i = 0; i < block_.steps.size(); ++i) {
    run_step(i);
    release_after(i);
  }
  return outputs();
}

std::vector<Value> Frame::outputs() {
  std::vector<Value> values;
  values.reserve(block_.program->outputs.size());
  for (const Argument& output : block_.program->outputs) {
    const auto* tensor = std::get_if<at::Tensor>(&values.emplace_back(value_of(output)));
    if (simulated_ && tensor) backend_->require_written(*tensor, "an output");
  }
  return values;
}

void Frame::run_step(size_t index) {
  const artifact::Step& source = block_.program->steps[index];
  try {
    std::visit([&](const auto& step) { run_step(step, block_.steps[index]); }, source);
  } catch (const std::exception&) {
    rethrow_with(describe_step(executor_.variant_, source));
  }
}

void Frame::release_after(size_t index) {
  for (const BufferId buffer : block_.steps[index].released) owned_[buffer] = {};
}

void Frame::run_step(const artifact::Call& call, const Block::Step& step) {
  if (!step.call) return;
  store(simulated_ ? simulate(call, *step.call) : (*step.call)(*this), call.results);
}

std::vector<Value> Frame::simulate(const artifact::Call& call, const OperatorCall& resolved) {
  SimulatedCall simulated{.op = call.op, .run = resolved.bind(*this)};
  for (const artifact::NamedArgument& argument : call.arguments) {
    for_each_tensor(argument.value, [&](const at::Tensor& tensor) {
      simulated.operands.push_back({argument.name, tensor, argument.written});
    });
  }
  return backend_->simulate(simulated, [&] {
    std::vector<Value> places(call.results.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const auto* made = std::get_if<artifact::BufferResult>(&call.results[i]);
      if (made) places[i] = allocate(made->buffer);
    }
    return places;
  });
}

void Frame::run_step(const artifact::Launch& /*launch*/, const Block::Step& step) {
  const auto launcher = std::ranges::find_if(
      step.launchers, [&](const Launcher& candidate) { return candidate.applies(sizes_); });
  ensure(launcher != step.launchers.end(), "no kernel of a launch accepts these sizes");
  for (const artifact::PointerArgument& pointer : launcher->pointers()) {
    void* const place = place_in_arena(pointer.buffer);
    addresses_[pointer.buffer] = place ? place : tensor_in(pointer.buffer).data_ptr();
  }
  launcher->launch(sizes_, addresses_,
                   error_word_override_ ? error_word_override_ : step.error_word, stream_);
  if (!simulated_) return;
  for (const auto& [buffer, access] : launcher->pointers()) {
    if (access != artifact::PointerArgument::Access::kFill) continue;
    backend_->require_written(tensor_in(buffer), "a buffer that the kernel must fill");
  }
}

void Frame::run_step(const artifact::Check& check, const Block::Step& /*step*/) {
  if (sizes_.evaluate(check.condition) == 0) {
    throw GuardError("this step requires " + sizes_.describe(check.condition));
  }
}

void Frame::run_step(const artifact::Branch& branch, const Block::Step& step) {
  const Block& arm = step.arms.at(to_tensor(value_of(branch.predicate)).is_nonzero() ? 0 : 1);
  std::vector<DeviceTensor> operands;
  for (const TensorRef& operand : branch.operands) {
    const at::Tensor tensor = tensor_of(operand);
    const Block::Buffer& parameter = arm.buffers.at(operands.size());
    operands.push_back(backend_ ? backend_->conform(tensor, evaluate(parameter.strides))
                                : DeviceTensor{tensor});
  }
  std::vector<Value> values = Frame(executor_, arm, sizes_, stream_).run_whole(std::move(operands));
  store(std::move(values), branch.results);
}

void Frame::store(std::vector<Value> values, const std::vector<artifact::Result>& results) {
  if (values.empty()) values.resize(results.size());  // an operator that returns None
  if (!results.empty() && values.size() != results.size()) {
    throw Error(fmt::format("it gave {} results, but the model was built for {}", values.size(),
                            results.size()));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::holds_alternative<artifact::Ignored>(results[i])) continue;
    at::Tensor tensor = to_tensor(values[i]);
    if (!tensor.defined()) throw Error(fmt::format("its result {} is None", i));
    if (const auto* result = std::get_if<artifact::SymbolResult>(&results[i])) {
      sizes_.bind(result->symbol, tensor.item().toLong());
      continue;
    }
    const BufferId buffer = std::get<artifact::BufferResult>(results[i]).buffer;
    if (!std::holds_alternative<at::Tensor>(values[i])) {
      tensor = tensor.to(executor_.device_, block_.buffers[buffer].type);
    }
    values[i] = {};
    bind_sizes(buffer, tensor);
    if (executor_.precision_ == Precision::kFloat64)
      tensor = tensor.to(widen(tensor.scalar_type()));
    give(buffer, backend_ ? in_promised_layout(buffer, std::move(tensor))
                          : DeviceTensor{std::move(tensor)});
  }
}

void Frame::bind_sizes(BufferId buffer, const at::Tensor& tensor) {
  const artifact::Shape& shape = block_.program->buffers[buffer].type.shape;
  for (size_t i = 0; i < std::min(shape.size(), tensor.sizes().size()); ++i) {
    const std::optional<artifact::SymbolId> symbol = shape[i].as_symbol();
    if (symbol && !sizes_.is_bound(*symbol)) sizes_.bind(*symbol, tensor.sizes()[i]);
  }
}

// The plan's layouts were recorded on a CPU, and cuDNN or flash attention may choose others.
DeviceTensor Frame::in_promised_layout(BufferId buffer, at::Tensor tensor) {
  const Block::Buffer& promised = block_.buffers[buffer];
  const Dims shape = evaluate(promised.shape);
  if (tensor.scalar_type() != promised.type || !tensor.sizes().equals(shape)) {
    throw Error(fmt::format("it gave {}, but the model was built for {}", describe(tensor),
                            describe(promised.type, shape)));
  }
  const Dims strides = evaluate(promised.strides);
  return is_exclusive(tensor) ? backend_->conform(std::move(tensor), strides)
                              : backend_->copy(tensor, strides);
}

// It comes from PyTorch's allocator on every call. That costs a microsecond, and makes it right for
// any number of threads and streams, and inside a graph that the caller is capturing.
void Frame::open_arena(const ArenaLayout& layout) {
  if (layout.size == 0) return;
  arena_layout_ = &layout;
  arena_ = backend_->allocate({layout.size}, {1}, c10::kByte);
  arena_start_ = static_cast<std::byte*>(arena_.data_ptr());
}

void* Frame::place_in_arena(BufferId buffer) {
  if (!arena_layout_) return nullptr;
  const auto [offset, size] = arena_layout_->places[buffer];
  if (size == 0) return nullptr;
  if (simulated_ && !owned_[buffer].registration) {
    owned_[buffer].registration = backend_->claim(arena_start_ + offset, size);
  }
  return arena_start_ + offset;
}

at::Tensor Frame::allocate(BufferId buffer) {
  const Block::Buffer& layout = block_.buffers[buffer];
  const Dims shape = evaluate(layout.shape);
  const Dims strides = evaluate(layout.strides);
  void* const place = place_in_arena(buffer);
  return place ? tensor_at(place, shape, strides, layout.type, executor_.device_)
               : backend_->allocate(shape, strides, layout.type);
}

const at::Tensor& Frame::tensor_in(BufferId buffer) {
  if (lent_[buffer]) return *lent_[buffer];
  if (!has(buffer)) {
    ensure(backend_ && buffer >= block_.program->parameter_count,
           "a step reads a buffer that has no value");
    owned_[buffer].tensor = allocate(buffer);
  }
  return owned_[buffer].tensor;
}

Value Frame::value_of(const Argument& argument) {
  if (const auto* ref = argument.as<TensorRef>()) return tensor_of(*ref);
  if (const auto* expr = argument.as<artifact::Expr>()) return sizes_.evaluate(*expr);
  if (const auto* real = argument.as<double>()) return *real;
  if (const auto* text = argument.as<std::string>()) return *text;
  if (const auto* flag = argument.as<artifact::Condition>()) {
    return sizes_.evaluate(flag->value) != 0;
  }
  if (const auto* real = argument.as<artifact::FloatRef>()) {
    return tensor_in(real->buffer).item().toDouble();
  }
  if (argument.is_none()) return {};
  throw Error("a result is neither a tensor, a number, a string nor None");
}

at::Tensor Frame::tensor_of(const TensorRef& ref) {
  const at::Tensor& whole = tensor_in(ref.buffer);
  if (!ref.view) return whole;
  return whole.as_strided(evaluate(ref.view->shape), evaluate(ref.view->strides),
                          whole.storage_offset() + sizes_.evaluate(ref.view->offset));
}

void Frame::for_each_tensor(const Argument& argument,
                            c10::function_ref<void(const at::Tensor&)> visit) {
  if (const auto* ref = argument.as<TensorRef>()) visit(tensor_of(*ref));
  if (const auto* list = argument.as<Argument::List>()) {
    for (const Argument& item : *list) for_each_tensor(item, visit);
  }
}

Frame::Dims Frame::evaluate(const std::vector<SizeId>& ids) {
  Dims values;
  for (const SizeId id : ids) values.push_back(sizes_[id]);
  return values;
}

Frame::Dims Frame::evaluate(const artifact::Shape& shape) const {
  Dims values;
  for (const artifact::Expr& size : shape) values.push_back(sizes_.evaluate(size));
  return values;
}

}  // namespace stoker::client
