#pragma once

#include <vector>

#include "compiler/graph/tensor_graph.h"

namespace stoker::compiler {

enum class Fate : uint8_t {
  kDead,
  kInlined,  // computed again wherever it is used
  kStaged,   // computed once: in memory, unless fusion puts all its users in its own kernel
};

// Whether a value is an external step that may do more than compute its results.
bool has_effects(const TensorGraph& graph, const Value& value);

// Decides each value's fate, by what recomputing it would read and cost.
std::vector<Fate> decide_fates(const TensorGraph& graph, const Outcome& outcome);

// The staged values that computing `value` reads.
std::vector<ValueId> staged_inputs(const TensorGraph& graph, const std::vector<Fate>& fates,
                                   ValueId value);

// The value whose memory holds `value`. They differ after an update in place.
ValueId home_of(const TensorGraph& graph, ValueId value);

}  // namespace stoker::compiler
