#pragma once

#include <map>
#include <vector>

#include "compiler/fusion/fuse.h"

namespace stoker::compiler {

// Finds, for what a kernel stores, a buffer of the captured graph with the same elements. A value
// that eager never holds, such as a partial sum, has none.
class Witnesses {
 public:
  // The graph and the tasks must outlive it.
  Witnesses(const TensorGraph& graph, const Outcome& outcome, const std::vector<Task>& tasks);

  // In the result, a plan's buffer is a `ValueId`.
  std::vector<artifact::Witness> of(const LoopNest& nest) const;

 private:
  const TensorGraph& graph_;
  // By value.
  std::map<ValueId, artifact::Witness> witnesses_;
  std::map<ValueId, const LoopNest*> last_writers_;
};

}  // namespace stoker::compiler
