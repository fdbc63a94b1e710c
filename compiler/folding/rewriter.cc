#include "compiler/folding/rewriter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "compiler/graph/layout.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {

Rewriter::Rewriter(const TensorGraph& old, Rule rule)
    : old_(old), rule_(std::move(rule)), graph_(old.ranges()), rewritten_(old.size()) {}

Computation Rewriter::run(const Computation& old, const Outcome& outcome,
                          const std::vector<bool>& needed, Rule rule) {
  Rewriter rewriter(old.graph, std::move(rule));
  for (ValueId id = 0; id < old.graph.size(); ++id) {
    if (needed[id]) rewriter[id];
  }
  Outcome rewritten = outcome;
  for (artifact::Argument& output : rewritten.outputs) {
    rename_buffers(output, [&](ValueId id) { return rewriter.handed_back(id); });
  }
  for (auto& [parameter, value] : rewritten.mutated_parameters) value = rewriter.handed_back(value);
  rewritten.captured.clear();
  for (const auto& [buffer, value] : old.outcome.captured) {
    if (const auto& tensor = rewriter.rewritten_[value]) rewritten.captured[buffer] = tensor->id();
  }
  return {std::move(rewriter.graph_), std::move(rewritten), old.first_weight};
}

Tensor Rewriter::operator[](ValueId id) {
  std::optional<Tensor>& rewritten = rewritten_[id];
  if (!rewritten) {
    const NodeId interrupted = std::exchange(origin_, old_.origin(id));
    graph_.set_origin(origin_);
    rewritten = rule_(id, *this);
    if (!rewritten) rewritten = copy_of(id);
    graph_.set_origin(origin_ = interrupted);
  }
  return *rewritten;
}

std::vector<ValueId> Rewriter::operands_of(ValueId id) {
  std::vector<ValueId> operands = old_[id].operands;
  for (ValueId& operand : operands) operand = (*this)[operand].id();
  return operands;
}

Tensor Rewriter::add_step(ValueId id, artifact::Step step, std::vector<ValueId> operands) {
  const ValueId external = graph_.add_external(std::move(step), std::move(operands));
  // Results follow their step. An unused one needs a value too, since the step stores it.
  for (ValueId next = id + 1; next < old_.size() && old_[next].as<primitive::Result>(); ++next) {
    Value result = old_[next];
    result.operands = {external};
    graph_.add(std::move(result));
  }
  return {graph_, external};
}

Tensor Rewriter::copy_of(ValueId id) {
  Value value = old_[id];
  value.operands = operands_of(id);
  if (const auto* external = value.as<primitive::External>()) {
    return add_step(id, old_.step(*external), std::move(value.operands));
  }
  if (const primitive::Reindex* view = value.as_view()) {
    const Tensor source(graph_, value.operands[0]);
    if (source.value().as_view()) return source.view({value.shape, view->index});
  }
  return {graph_, graph_.add(std::move(value))};
}

// An output's window counts on the old value's strides, and the caller may write to it.
ValueId Rewriter::handed_back(ValueId id) {
  if (const auto known = handed_back_.find(id); known != handed_back_.end()) return known->second;
  const Tensor tensor = (*this)[id];
  const auto strides = [&](const Value& value) {
    return simplify(strides_in_memory(value), graph_.ranges());
  };
  const bool serves =
      strides(tensor.value()) == strides(old_[id]) &&
      (!tensor.value().as<primitive::Parameter>() || old_[id].as<primitive::Parameter>()) &&
      std::ranges::count(handed_back_ | std::views::values, tensor.id()) == 0;
  graph_.set_origin(old_.origin(id));
  return handed_back_[id] = serves ? tensor.id() : tensor.copy().id();
}

}  // namespace stoker::compiler
