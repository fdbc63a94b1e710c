#include "compiler/planning/assemble.h"

#include <map>

#include "compiler/graph/layout.h"
#include "compiler/planning/witnesses.h"

namespace stoker::compiler {
namespace {

using artifact::Step;
using artifact::TensorRef;

std::vector<artifact::Result>* results_of(Step& step) {
  if (auto* call = std::get_if<artifact::Call>(&step)) return &call->results;
  auto* branch = std::get_if<artifact::Branch>(&step);
  return branch ? &branch->results : nullptr;
}

class Assembler {
 public:
  Assembler(const artifact::Program& captured, const TensorGraph& graph) : graph_(graph) {
    plan_.parameter_count = captured.parameter_count;
    for (BufferId id = 0; id < captured.parameter_count; ++id) {
      const artifact::TensorType& type = captured.buffers[id].type;
      plan_.buffers.push_back({type, artifact::contiguous_strides(type.shape)});
    }
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (const auto* parameter = graph[id].as<primitive::Parameter>())
        buffers_[id] = parameter->buffer;
      if (graph[id].as<primitive::Result>()) results_.emplace(graph[id].operands[0], id);
    }
  }

  void add(Step launch) {
    rename_buffers(launch, [this](ValueId id) { return buffer_of(id); });
    plan_.steps.push_back(std::move(launch));
  }

  void add(ValueId id) {
    const Value& value = graph_[id];
    if (const auto* external = value.as<primitive::External>()) {
      add_external(id, graph_.step(*external));
    } else if (artifact::product(value.shape) != 0) {
      const BufferId source = buffer_of(value.operands[0]);
      add_copy(buffer_of(id), source, graph_.origin(id));
    }
  }

  artifact::Program finish(const Outcome& outcome) && {
    for (const auto& [parameter, value] : outcome.mutated_parameters) {
      plan_.buffers[parameter].mutated = true;
      add_copy(parameter, buffer_of(value), graph_.origin(value));
    }
    plan_.outputs = outcome.outputs;
    for (artifact::Argument& output : plan_.outputs) {
      rename_buffers(output, [this](ValueId id) { return buffer_of(id); });
    }
    return std::move(plan_);
  }

 private:
  BufferId buffer_of(ValueId id) {
    const auto [entry, is_new] = buffers_.try_emplace(home_of(graph_, id), plan_.buffers.size());
    const Value& value = graph_[entry->first];
    if (is_new) plan_.buffers.push_back({{value.dtype, value.shape}, strides_in_memory(value)});
    return entry->second;
  }

  void add_copy(BufferId to, BufferId from, NodeId node) {
    plan_.steps.emplace_back(artifact::Call{
        .kind = artifact::Call::Kind::kCopy,
        .op = "aten.copy_.default",
        .arguments = {{"self", {TensorRef{to, {}}}, true}, {"src", {TensorRef{from, {}}}}},
        .results = {artifact::Ignored{}},
        .node = node});
  }

  void add_external(ValueId id, Step step) {
    std::vector<artifact::Result>* const place = results_of(step);
    std::vector<artifact::Result> results;
    if (place) results.swap(*place);
    rename_buffers(step, [&](int position) { return buffer_of(graph_[id].operands[position]); });
    for (auto [entry, end] = results_.equal_range(id); entry != end; ++entry) {
      const int position = graph_[entry->second].as<primitive::Result>()->position;
      results[position] = artifact::BufferResult{buffer_of(entry->second)};
    }
    if (place) results.swap(*place);
    plan_.steps.push_back(std::move(step));
  }

  const TensorGraph& graph_;
  artifact::Program plan_;
  std::map<ValueId, BufferId> buffers_;
  std::multimap<ValueId, ValueId> results_;  // by external
};

}  // namespace

artifact::Program assemble(const artifact::Program& captured, const TensorGraph& graph,
                           const Outcome& outcome, const std::vector<Task>& tasks,
                           KernelTable& kernels) {
  Assembler assembler(captured, graph);
  const Witnesses witnesses(graph, outcome, tasks);
  for (const Task& task : tasks) {
    if (const auto* nest = std::get_if<LoopNest>(&task)) {
      artifact::Launch launch = generate(*nest, graph, kernels);
      launch.witnesses = witnesses.of(*nest);
      assembler.add(std::move(launch));
    } else {
      assembler.add(std::get<ValueId>(task));
    }
  }
  return std::move(assembler).finish(outcome);
}

}  // namespace stoker::compiler
