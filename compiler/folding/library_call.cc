#include "compiler/folding/library_call.h"

#include <algorithm>

#include "compiler/capture/operator_effects.h"

namespace stoker::compiler {

using artifact::Argument;
using artifact::Call;
using artifact::NamedArgument;
using artifact::TensorRef;

bool is_library_step(const artifact::Step& step) {
  const auto* call = std::get_if<Call>(&step);
  return call && call->kind == Call::Kind::kLibrary;
}

bool is_convolution_step(const artifact::Step& step) {
  return is_library_step(step) &&
         aten_name(std::get<Call>(step).op).find("conv") != std::string_view::npos;
}

std::optional<LibraryCall> LibraryCall::giving(const TensorGraph& graph, ValueId result) {
  const Value& value = graph[result];
  if (!value.as<primitive::Result>() || !is_float(value.dtype)) return std::nullopt;
  const Value& external = graph[value.operands[0]];
  const artifact::Step& step = graph.step(*external.as<primitive::External>());
  if (!is_library_step(step) || artifact::product(value.shape) == 0) return std::nullopt;

  LibraryCall found{&std::get<Call>(step), value.operands[0], result, {}};
  for (const NamedArgument& argument : found.call->arguments) {
    const auto* tensor = argument.value.as<TensorRef>();
    if (!tensor) continue;
    const ValueId operand = external.operands[tensor->buffer];
    if (graph[operand].dtype != value.dtype || artifact::product(graph[operand].shape) == 0) {
      return std::nullopt;
    }
    found.operands[argument.name] = operand;
  }
  return found;
}

std::optional<ValueId> LibraryCall::operand(const std::string& name) const {
  const auto found = operands.find(name);
  return found == operands.end() ? std::nullopt : std::optional(found->second);
}

const Argument* LibraryCall::argument(std::string_view name) const {
  const auto found = std::ranges::find(call->arguments, name, &NamedArgument::name);
  return found == call->arguments.end() ? nullptr : &found->value;
}

std::optional<Convolution> Convolution::giving(const TensorGraph& graph, ValueId result) {
  const std::optional<LibraryCall> call = LibraryCall::giving(graph, result);
  if (!call || !is_convolution_step(graph.step(*graph[call->external].as<primitive::External>()))) {
    return std::nullopt;
  }
  const std::optional<ValueId> input = call->operand("input");
  const std::optional<ValueId> filter = call->operand("weight");
  const size_t rank = graph[result].shape.size();
  if (!input || !filter || rank < 3 || graph[*filter].shape.size() != rank ||
      graph[*input].shape.size() != rank) {
    return std::nullopt;
  }
  bool transposed = aten_name(call->call->op).starts_with("conv_transpose");
  if (const Argument* flag = call->argument("transposed")) {
    transposed = *flag == Argument{artifact::Condition{1}};
    if (!transposed && *flag != Argument{artifact::Condition{0}}) return std::nullopt;
  }
  return Convolution{*call, *input, *filter, call->operand("bias"), transposed};
}

Tensor add_library_call(Call call, const std::map<std::string, CallOperand>& tensors,
                        const Shape& shape, const Shape& strides) {
  for (NamedArgument& argument : call.arguments) {
    if (argument.value.as<TensorRef>()) argument.value = {artifact::Marker::kNone};
  }
  std::vector<ValueId> operands;
  for (const auto& [name, operand] : tensors) {
    auto place = std::ranges::find(call.arguments, name, &NamedArgument::name);
    if (place == call.arguments.end()) place = call.arguments.insert(place, {.name = name});
    place->value = {TensorRef{static_cast<BufferId>(operands.size()), operand.view}};
    operands.push_back(operand.tensor.id());
  }
  call.kind = Call::Kind::kLibrary;
  call.results = {artifact::BufferResult{}};
  const Tensor& any = tensors.begin()->second.tensor;
  TensorGraph& graph = any.graph();
  const ValueId external = graph.add_external(std::move(call), std::move(operands));
  return {graph, graph.add({primitive::Result{0, strides}, any.dtype(), shape, {external}})};
}

}  // namespace stoker::compiler
