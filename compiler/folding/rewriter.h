#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "compiler/graph/tensor.h"

namespace stoker::compiler {

// A lowered program. Each pass between lowering and fusion makes one from another.
struct Computation {
  TensorGraph graph;
  Outcome outcome;
  BufferId first_weight = 0;  // the parameters before it are the caller's
};

// Builds a new graph from an old one, value by value and in the same order.
class Rewriter {
 public:
  // Gives the tensor that stands for an old value, or nothing to have the value copied. It must
  // have the same elements, and may lie anywhere. A rule need not clean up: what it leaves without
  // a user is dead.
  using Rule = std::function<std::optional<Tensor>(ValueId, Rewriter&)>;

  // Visits the values that are `needed`. The outcome keeps its layouts, and shares no more memory.
  static Computation run(const Computation& old, const Outcome& outcome,
                         const std::vector<bool>& needed, Rule rule);

  TensorGraph& graph() { return graph_; }
  // What stands for an old value. One that comes later is rewritten now.
  Tensor operator[](ValueId id);
  std::vector<ValueId> operands_of(ValueId id);
  // Stands for an old `External`, and has its results.
  Tensor add_step(ValueId id, artifact::Step step, std::vector<ValueId> operands);

 private:
  Rewriter(const TensorGraph& old, Rule rule);

  Tensor copy_of(ValueId id);
  ValueId handed_back(ValueId id);

  const TensorGraph& old_;
  Rule rule_;
  TensorGraph graph_;
  NodeId origin_ = 0;
  std::vector<std::optional<Tensor>> rewritten_;
  std::map<ValueId, ValueId> handed_back_;  // from old to new
};

}  // namespace stoker::compiler
