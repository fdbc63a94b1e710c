#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/fusion/loop_nest.h"
#include "compiler/fusion/slabs.h"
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
    std::optional<Slab> slab;  // if it computes only that much of the value
  };

  Expr rows;
  Expr columns = 1;
  std::vector<Member> members;  // each after those that it reads
};

// The shape of the elements that a kernel visits for a member.
Shape visited_shape(const TensorGraph& graph, const Group::Member& member);

// The smallest group that computes a staged value, or a slab of it.
Group group_of(const TensorGraph& graph, ValueId value, std::optional<Slab> slab = {});

// The ways in which the sizes allow `added` to share the rows and columns of `group`.
std::vector<Group> arrangements(const TensorGraph& graph, const Group& group, const Group& added);

// What indices simplify to, by the rows and columns of their nest. Simplifying is most of the work
// of building a nest, and the same indices return in each trial of a group, and in each layer.
using SimplifiedIndices = std::map<std::pair<Expr, Expr>, std::map<Expr, Expr>>;

// Nothing if a member needs an element of another that some other thread would hold. This is the
// one test of whether values can be fused. `known` serves one graph.
std::optional<LoopNest> build_loop_nest(const TensorGraph& graph, const std::vector<Fate>& fates,
                                        const Group& group, SimplifiedIndices& known);

}  // namespace stoker::compiler
