#include "client/runtime/executor.h"

#include <c10/util/SmallVector.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "client/runtime/launcher.h"
#include "client/runtime/operator_call.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::BufferId;
using artifact::Call;
using artifact::Expr;
using artifact::Program;
using artifact::TensorRef;
using Dims = c10::SmallVector<int64_t, 6>;

// For each step, the buffers that nothing names after it.
std::vector<std::vector<BufferId>> last_uses(const Program& program) {
  std::vector<std::optional<size_t>> last(program.buffers.size());
  for (size_t i = 0; i < program.steps.size(); ++i) {
    for_each_buffer(program.steps[i], [&](BufferId buffer) { last[buffer] = i; });
  }
  for (const Argument& output : program.outputs) {
    for_each_buffer(output, [&](BufferId buffer) { last[buffer].reset(); });
  }
  std::vector<std::vector<BufferId>> uses(program.steps.size());
  for (size_t buffer = 0; buffer < last.size(); ++buffer) {
    if (const auto step = last[buffer]) uses[*step].push_back(static_cast<BufferId>(buffer));
  }
  return uses;
}

std::string describe_step(const artifact::Variant& variant, const artifact::Step& step) {
  return std::visit(
      [&](const auto& alternative) {
        if constexpr (requires { alternative.nodes; }) {
          return describe_nodes(variant, alternative.nodes);
        } else {
          return describe_nodes(variant, {&alternative.node, 1});
        }
      },
      step);
}

// Whether writing it, or handing it to the caller, can affect nobody else.
bool is_exclusive(const at::Tensor& tensor) {
  return tensor.use_count() == 1 && tensor.storage().use_count() == 1;
}

}  // namespace

// A program, with what each of its steps and buffers was resolved to.
struct Executor::Block {
  struct Buffer {
    c10::ScalarType type;
    std::vector<SizeId> shape;
    std::vector<SizeId> strides;
  };
  struct Step {
    std::optional<OperatorCall> call;  // absent for a call that is skipped
    std::vector<Launcher> launchers;
    std::vector<Block> arms;
    std::vector<BufferId> released;
  };

  const Program* program;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

// One run of a block.
class Executor::Frame final : private Operands {
 public:
  Frame(const Executor& executor, const Block& block, Sizes& sizes, StreamHandle stream)
      : executor_(executor),
        backend_(executor.backend_),
        block_(block),
        sizes_(sizes),
        stream_(stream) {}

  std::vector<Value> run(std::vector<DeviceTensor> parameters) {
    const Program& program = *block_.program;
    if (std::cmp_not_equal(parameters.size(), program.parameter_count)) {
      throw Error("a program is given the wrong number of parameters: the bundle is damaged");
    }
    buffers_ = std::move(parameters);
    buffers_.resize(block_.buffers.size());
    addresses_.resize(block_.buffers.size());

    for (size_t i = 0; i < block_.steps.size(); ++i) {
      try {
        std::visit([&](const auto& step) { run_step(step, block_.steps[i]); }, program.steps[i]);
      } catch (const std::exception&) {
        rethrow_with(describe_step(executor_.variant_, program.steps[i]));
      }
      for (const BufferId buffer : block_.steps[i].released) buffers_[buffer] = {};
    }

    std::vector<Value> outputs;
    outputs.reserve(program.outputs.size());
    for (const Argument& output : program.outputs) {
      for_each_simulated(output, [&](const at::Tensor& tensor) {
        backend_->require_written(tensor, "an output");
      });
      outputs.push_back(value_of(output));
    }
    return outputs;
  }

 private:
  void run_step(const Call& call, const Block::Step& step) {
    if (!step.call) return;
    for (const auto& [name, argument, written] : call.arguments) {
      if (written) continue;
      for_each_simulated(argument, [&](const at::Tensor& tensor) {
        backend_->require_written(tensor, "its argument " + name);
      });
    }
    std::vector<Value> values = (*step.call)(*this);
    for (const auto& [name, argument, written] : call.arguments) {
      if (!written) continue;
      for_each_simulated(argument,
                         [&](const at::Tensor& tensor) { backend_->mark_written(tensor); });
    }
    store(std::move(values), call.results);
  }

  void run_step(const artifact::Launch& /*launch*/, const Block::Step& step) {
    const auto launcher = std::ranges::find_if(
        step.launchers, [&](const Launcher& candidate) { return candidate.applies(sizes_); });
    ensure(launcher != step.launchers.end(), "no kernel of a launch accepts these sizes");
    for (const artifact::PointerArgument& pointer : launcher->pointers()) {
      addresses_[pointer.buffer] = tensor_in(pointer.buffer).data_ptr();
    }
    launcher->launch(sizes_, addresses_, stream_);
    if (!backend_->simulated()) return;
    for (const auto& [buffer, access] : launcher->pointers()) {
      if (access != artifact::PointerArgument::Access::kFill) continue;
      backend_->require_written(tensor_in(buffer), "a buffer that the kernel must fill");
    }
  }

  void run_step(const artifact::Check& check, const Block::Step& /*step*/) {
    if (sizes_.evaluate(check.condition) == 0) {
      throw GuardError("this step requires " + sizes_.describe(check.condition));
    }
  }

  void run_step(const artifact::Branch& branch, const Block::Step& step) {
    const Block& arm = step.arms.at(to_tensor(value_of(branch.predicate)).is_nonzero() ? 0 : 1);
    std::vector<DeviceTensor> operands;
    for (const TensorRef& operand : branch.operands) {
      const at::Tensor tensor = tensor_of(operand);
      const Block::Buffer& parameter = arm.buffers.at(operands.size());
      operands.push_back(backend_ ? backend_->conform(tensor, evaluate(parameter.strides))
                                  : DeviceTensor{tensor});
    }
    std::vector<Value> values = Frame(executor_, arm, sizes_, stream_).run(std::move(operands));
    store(std::move(values), branch.results);
  }

  void store(std::vector<Value> values, const std::vector<artifact::Result>& results) {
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
      buffers_[buffer] = backend_ ? in_promised_layout(buffer, std::move(tensor))
                                  : DeviceTensor{at_precision(std::move(tensor))};
    }
  }

  void bind_sizes(BufferId buffer, const at::Tensor& tensor) {
    const artifact::Shape& shape = block_.program->buffers[buffer].type.shape;
    for (size_t i = 0; i < std::min(shape.size(), tensor.sizes().size()); ++i) {
      const std::optional<artifact::SymbolId> symbol = shape[i].as_symbol();
      if (symbol && !sizes_.is_bound(*symbol)) sizes_.bind(*symbol, tensor.sizes()[i]);
    }
  }

  // The plan's layouts were recorded on a CPU, and cuDNN or flash attention may choose others.
  DeviceTensor in_promised_layout(BufferId buffer, at::Tensor tensor) {
    const Block::Buffer& promised = block_.buffers[buffer];
    const Dims shape = evaluate(promised.shape);
    if (tensor.scalar_type() != promised.type || !tensor.sizes().equals(shape)) {
      throw Error(fmt::format("it gave {}, but the model was built for {}", describe(tensor),
                              describe(promised.type, shape)));
    }
    backend_->vary_layout(tensor);
    const Dims strides = evaluate(promised.strides);
    return is_exclusive(tensor) ? backend_->conform(std::move(tensor), strides)
                                : backend_->copy(tensor, strides);
  }

  at::Tensor at_precision(at::Tensor tensor) const {
    if (executor_.precision_ == Precision::kAsCaptured) return tensor;
    return tensor.to(widen(tensor.scalar_type()));
  }

  Value value_of(const Argument& argument) override {
    if (const auto* ref = argument.as<TensorRef>()) return tensor_of(*ref);
    if (const auto* expr = argument.as<Expr>()) return sizes_.evaluate(*expr);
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

  const at::Tensor& tensor_in(BufferId buffer) {
    at::Tensor& tensor = buffers_[buffer].tensor;
    if (!tensor.defined()) {
      ensure(backend_ && buffer >= block_.program->parameter_count,
             "a step reads a buffer that has no value");
      const Block::Buffer& layout = block_.buffers[buffer];
      tensor = backend_->allocate(evaluate(layout.shape), evaluate(layout.strides), layout.type);
    }
    return tensor;
  }

  at::Tensor tensor_of(const TensorRef& ref) {
    const at::Tensor& whole = tensor_in(ref.buffer);
    if (!ref.view) return whole;
    return whole.as_strided(evaluate(ref.view->shape), evaluate(ref.view->strides),
                            whole.storage_offset() + sizes_.evaluate(ref.view->offset));
  }

  // Visits the tensors of an argument, on the simulator alone.
  template <class Visit>
  void for_each_simulated(const Argument& argument, const Visit& visit) {
    if (!backend_ || !backend_->simulated()) return;
    if (const auto* ref = argument.as<TensorRef>()) visit(tensor_of(*ref));
    if (const auto* list = argument.as<Argument::List>()) {
      for (const Argument& item : *list) for_each_simulated(item, visit);
    }
  }

  Dims evaluate(const std::vector<SizeId>& ids) {
    Dims values;
    for (const SizeId id : ids) values.push_back(sizes_[id]);
    return values;
  }

  Dims evaluate(const artifact::Shape& shape) const {
    Dims values;
    for (const Expr& size : shape) values.push_back(sizes_.evaluate(size));
    return values;
  }

  const Executor& executor_;
  const Backend* backend_;
  const Block& block_;
  Sizes& sizes_;
  StreamHandle stream_;
  std::vector<DeviceTensor> buffers_;
  std::vector<void*> addresses_;
};

Executor::Executor(const artifact::Variant& variant, const Backend& backend, KernelSet& kernels,
                   ErrorWords& error_words)
    : variant_(variant), device_(backend.torch_device()), backend_(&backend), kernels_(&kernels) {
  main_ = std::make_unique<Block>(prepare(variant.plan, &error_words));
}

Executor::Executor(const artifact::Variant& variant, c10::Device device, Precision precision)
    : variant_(variant), device_(device), precision_(precision) {
  main_ = std::make_unique<Block>(prepare(variant.graph, nullptr));
}

Executor::Executor(Executor&&) noexcept = default;
Executor::~Executor() = default;

Executor::Block Executor::prepare(const Program& program, ErrorWords* error_words) {
  Block block{.program = &program};
  for (const artifact::Buffer& buffer : program.buffers) {
    block.buffers.push_back({scalar_type_of(buffer.type.dtype), size_table_.add(buffer.type.shape),
                             size_table_.add(buffer.strides)});
  }
  for (std::vector<BufferId>& released : last_uses(program)) {
    const artifact::Step& source = program.steps[block.steps.size()];
    Block::Step& step = block.steps.emplace_back(Block::Step{.released = std::move(released)});
    try {
      if (const auto* call = std::get_if<Call>(&source)) {
        // It asserts the CPU's device, strides and types, none of which need hold here.
        if (call->op == "aten._assert_tensor_metadata.default") continue;
        if (backend_) {
          backend_->require_cuda_has(*call, program);
          step.call.emplace(*call, device_).require_declared_writes();
        } else {
          step.call.emplace(eager_form(*call, program, precision_), device_);
        }
      } else if (const auto* launch = std::get_if<artifact::Launch>(&source)) {
        if (!backend_) throw Error("a graph launches a kernel: the bundle is damaged");
        unsigned* word =
            has_error_word(*launch) ? error_words->claim(describe_step(variant_, source)) : nullptr;
        for (const artifact::KernelChoice& choice : launch->choices) {
          step.launchers.emplace_back(choice, *kernels_, size_table_, word);
        }
      } else if (const auto* branch = std::get_if<artifact::Branch>(&source)) {
        for (const Program& arm : branch->arms) step.arms.push_back(prepare(arm, error_words));
      }
    } catch (const std::exception&) {
      rethrow_with(describe_step(variant_, source));
    }
  }
  return block;
}

std::vector<Value> Executor::run(std::vector<DeviceTensor> parameters,
                                 artifact::Selection selection, StreamHandle stream) const {
  Sizes sizes(size_table_, variant_.signature, std::move(selection));
  if (backend_ && backend_->simulated()) kernels_->prepare_simulation(variant_.plan, sizes);
  return Frame(*this, *main_, sizes, stream).run(std::move(parameters));
}

c10::ScalarType widen(c10::ScalarType type) {
  if (isComplexType(type)) return c10::kComplexDouble;
  return isFloatingType(type) ? c10::kDouble : type;
}

}  // namespace stoker::client
