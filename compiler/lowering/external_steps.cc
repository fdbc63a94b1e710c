#include "compiler/lowering/external_steps.h"

#include "artifact/error.h"
#include "compiler/capture/operator_effects.h"
#include "compiler/graph/layout.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::BufferResult;
using artifact::TensorRef;

// Turns the buffers that a step names into positions in its list of operands.
class Operands {
 public:
  explicit Operands(const Memory& memory) : memory_(memory) {}

  void add(TensorRef& tensor) {
    read.push_back(tensor.buffer);
    tensor.buffer = append(memory_.read(tensor.buffer));
  }

  void add(Argument& argument, bool is_written) {
    if (auto* list = std::get_if<Argument::List>(&argument.value)) {
      for (Argument& item : *list) add(item, is_written);
    } else if (auto* number = std::get_if<artifact::FloatRef>(&argument.value)) {
      number->buffer = append(memory_.read(number->buffer));
    } else if (auto* tensor = std::get_if<TensorRef>(&argument.value); tensor && is_written) {
      const Tensor copy = memory_.read(tensor->buffer).copy();
      written.emplace_back(tensor->buffer, copy);
      tensor->buffer = append(copy);
    } else if (tensor) {
      add(*tensor);
    }
  }

  std::vector<ValueId> values;
  std::vector<BufferId> read;
  std::vector<std::pair<BufferId, Tensor>> written;

 private:
  BufferId append(const Tensor& tensor) {
    values.push_back(tensor.id());
    return static_cast<BufferId>(values.size() - 1);
  }

  const Memory& memory_;
};

// The layout that we ask of a result. It is the one that a GPU gives, so as to need no copy.
Shape result_strides(std::string_view name, Shape shape) {
  if (name != "scaled_dot_product_attention" || shape.size() != 4) {
    return artifact::contiguous_strides(shape);
  }
  // Flash and memory-efficient attention keep the heads of one position together.
  std::swap(shape[1], shape[2]);
  Shape strides = artifact::contiguous_strides(shape);
  std::swap(strides[1], strides[2]);
  return strides;
}

void define_results(const std::vector<artifact::Result>& results, std::string_view name,
                    ValueId external, const artifact::Program& program, Memory& memory,
                    TensorGraph& graph) {
  for (size_t position = 0; position < results.size(); ++position) {
    const auto* result = std::get_if<BufferResult>(&results[position]);
    if (!result) continue;
    const artifact::TensorType& type = program.buffers[result->buffer].type;
    // A size that this step gives its value must stay a symbol, even if its range has one number.
    const Value stored{
        primitive::Result{static_cast<int>(position), result_strides(name, type.shape)},
        type.dtype,
        type.shape,
        {external}};
    memory.define(result->buffer, {graph, graph.add(stored)});
  }
}

// The operands whose memory a result may have, in eager.
std::vector<BufferId> possible_aliases(BufferId result, std::string_view name,
                                       const Operands& operands, const artifact::Program& program) {
  // `einsum` returns a view only when it has one operand.
  if (may_return_alias(name) && (name != "einsum" || operands.read.size() == 1)) {
    return operands.read;
  }
  // A custom operator may return a tensor that it wrote, and an export does not say.
  std::vector<BufferId> aliases;
  for (const auto& [target, value] : operands.written) {
    if (name.empty() && program.buffers[target].type == program.buffers[result].type) {
      aliases.push_back(target);
    }
  }
  return aliases;
}

void refuse_dependence_on_strides(const artifact::Call& call, const artifact::Program& program,
                                  const Memory& memory) {
  const std::string_view name = aten_name(call.op);
  static const std::set<std::string_view> kRestriding = {
      "as_strided_", "set_", "shallow_copy_data_", "squeeze_",  "swapaxes_",
      "swapdims_",   "t_",   "transpose_",         "unsqueeze_"};
  if (kRestriding.contains(name) || name.starts_with("resize")) {
    throw Error(
        "it changes a tensor's memory or strides in place. Use a form that returns a new "
        "tensor.");
  }
  if (!name.starts_with("as_strided") && !name.starts_with("_reshape_alias")) return;
  const auto* input = call.arguments.at(0).value.as<TensorRef>();
  if (input && memory.is_whole(input->buffer)) {
    const artifact::Buffer& buffer = program.buffers[input->buffer];
    if (is_contiguous(buffer.type.shape, buffer.strides) == 1) return;
  }
  throw Error(
      "it addresses the memory of a view or a non-contiguous tensor, which Stoker lays out "
      "in its own way. Call .clone(memory_format=torch.contiguous_format) first.");
}

}  // namespace

void add_external_call(artifact::Call call, const artifact::Program& program, Memory& memory,
                       TensorGraph& graph) {
  refuse_dependence_on_strides(call, program, memory);
  const std::string name(aten_name(call.op));
  Operands operands(memory);
  bool returns_written = false;
  for (artifact::NamedArgument& named : call.arguments) {
    operands.add(named.value, named.written);
    returns_written |= named.written && !name.empty() && !named.name.starts_with("running_");
  }

  std::vector<artifact::Result> results = call.results;
  for (size_t i = 0; returns_written && i < std::min(results.size(), operands.written.size());
       ++i) {
    const auto* result = std::get_if<BufferResult>(&results[i]);
    if (!result) continue;
    const auto& [target, copy] = operands.written[i];
    if (simplify(program.buffers[result->buffer].type.shape, graph.ranges()) !=
        simplify(copy.shape(), graph.ranges())) {
      throw Error("it resizes its destination. Use a form that returns a new tensor.");
    }
    memory.define_view(result->buffer, target, identity_map(copy.shape()));
    results[i] = call.results[i] = artifact::Ignored{};
  }

  const ValueId external = graph.add_external(std::move(call), operands.values);
  define_results(results, name, external, program, memory, graph);
  for (auto& [target, copy] : operands.written) {
    const Value updated{primitive::Updated{}, copy.dtype(), copy.shape(), {external, copy.id()}};
    copy = {graph, graph.add(updated)};
  }
  memory.write(operands.written);
  for (const artifact::Result& result : results) {
    const auto* stored = std::get_if<BufferResult>(&result);
    if (!stored) continue;
    for (const BufferId operand : possible_aliases(stored->buffer, name, operands, program)) {
      memory.may_share(stored->buffer, operand, 0);
    }
  }
}

void add_branch(artifact::Branch branch, const artifact::Program& program, Memory& memory,
                TensorGraph& graph) {
  Operands operands(memory);
  operands.add(branch.predicate, false);
  for (TensorRef& operand : branch.operands) operands.add(operand);
  const std::vector<artifact::Result> results = branch.results;
  const ValueId external = graph.add_external(std::move(branch), operands.values);
  define_results(results, "", external, program, memory, graph);
}

}  // namespace stoker::compiler
