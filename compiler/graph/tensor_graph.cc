#include "compiler/graph/tensor_graph.h"

#include "artifact/error.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {

const primitive::Reindex* Value::as_view() const {
  const auto* reindex = as<primitive::Reindex>();
  return reindex && reindex->lookups.empty() ? reindex : nullptr;
}

ValueId TensorGraph::add(Value value) {
  if (!value.as<primitive::Copy>()) {
    if (const auto found = ids_.find(value); found != ids_.end()) return found->second;
  }
  const auto added = ids_.emplace(std::move(value), size());
  entries_.push_back({added, current_origin_});
  return added->second;
}

ValueId TensorGraph::add_external(artifact::Step step, std::vector<ValueId> operands) {
  const primitive::External external{static_cast<int>(externals_.size())};
  externals_.push_back(std::move(step));
  return add({.op = external, .operands = std::move(operands)});
}

void TensorGraph::require(const Expr& condition) {
  const Expr unknown = simplify(condition, ranges_);
  if (unknown == 0) throw Error("its sizes do not fit together");
  if (unknown != 1 && known_conditions_.insert(unknown).second) {
    add_external(artifact::Check{unknown, current_origin_}, {});
  }
}

void TensorGraph::shrink_to(int size) {
  for (; std::ssize(entries_) > size; entries_.pop_back()) {
    if (entries_.back().place->first.as<primitive::External>()) {
      known_conditions_.erase(std::get<artifact::Check>(externals_.back()).condition);
      externals_.pop_back();
    }
    ids_.erase(entries_.back().place);
  }
}

void TensorGraph::assume(const Expr& condition) {
  known_conditions_.insert(simplify(condition, ranges_));
}

}  // namespace stoker::compiler
