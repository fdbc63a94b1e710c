#include "compiler/planning/witnesses.h"

#include <algorithm>

#include "compiler/graph/layout.h"

namespace stoker::compiler {

Witnesses::Witnesses(const TensorGraph& graph, const Outcome& outcome,
                     const std::vector<Task>& tasks)
    : graph_(graph) {
  for (const Task& task : tasks) {
    const auto* nest = std::get_if<LoopNest>(&task);
    if (!nest) continue;
    for (const Store& store : nest->stores) last_writers_[store.member] = nest;
  }
  for (const auto& [buffer, id] : outcome.captured) {
    witnesses_.try_emplace(id, artifact::Witness{buffer, {}});
  }
  // Failing that, a view that leaves no element out.
  for (const auto& [buffer, id] : outcome.captured) {
    const primitive::Reindex* reindex = graph[id].as_view();
    if (!reindex) continue;
    const ValueId base = graph[id].operands[0];
    if (!last_writers_.contains(base) || witnesses_.contains(base) ||
        artifact::product(graph[id].shape) != artifact::product(graph[base].shape)) {
      continue;
    }
    if (const auto view = strided_view({graph[id].shape, reindex->index},
                                       strides_in_memory(graph[base]), graph.ranges())) {
      witnesses_[base] = {buffer, {.view = view}};
    }
  }
}

std::vector<artifact::Witness> Witnesses::of(const LoopNest& nest) const {
  std::vector<artifact::Witness> found;
  for (const Store& store : nest.stores) {
    if (last_writers_.at(store.member) != &nest) continue;
    auto entry = witnesses_.find(store.member);
    if (const Value& value = graph_[store.member];
        entry == witnesses_.end() && value.as<primitive::Copy>()) {
      entry = witnesses_.find(value.operands[0]);
    }
    if (entry == witnesses_.end()) continue;
    artifact::Witness witness = entry->second;
    witness.place.buffer = store.target;
    if (std::ranges::count(found, witness) == 0) found.push_back(std::move(witness));
  }
  return found;
}

}  // namespace stoker::compiler
