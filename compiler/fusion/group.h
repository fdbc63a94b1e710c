#pragma once

#include <optional>
#include <vector>

#include "compiler/fusion/loop_nest.h"
#include "compiler/fusion/staging.h"

namespace stoker::compiler {

// Staged values that one kernel computes. Each has an element for every row, or for every row and
// column.
struct Group {
  struct Member {
    ValueId value = 0;
    // How far apart a row's columns lie in the value: more than 1 if they are not its last axes.
    Expr column_stride = 1;
    bool stored = true;
  };

  Expr rows;
  Expr columns = 1;
  std::vector<Member> members;  // in the graph's order
};

// The smallest group that computes a staged value.
Group group_of(const TensorGraph& graph, ValueId value);

// Nothing if a member needs an element of another that some other thread would hold. This is the
// one test of whether values can be fused.
std::optional<LoopNest> build_loop_nest(const TensorGraph& graph, const std::vector<Fate>& fates,
                                        const Group& group);

}  // namespace stoker::compiler
