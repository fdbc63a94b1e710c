#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "compiler/capture/tracer/size_ledger.h"

namespace stoker::compiler {

// In a trace, a tensor was taken to equal itself. A variant checks that, because a NaN does not.
inline constexpr std::string_view kEqual = "aten.equal.default";

// What one run of a function did. The graph has no strides yet.
struct Trace {
  artifact::Program graph;
  Point point;
  std::vector<CallStack> stacks;  // of each step, if they were asked for
  // As `SizeLedger` has them.
  std::set<artifact::Expr> guards;
  std::optional<Leak> leak;
  bool is_narrow = false;
};

// The integers of a graph at one point: its sizes, and its operators' arguments.
struct Sample {
  Point point;
  std::vector<int64_t> numbers;

  bool operator==(const Sample&) const = default;
};

// All of a graph but its integers. Two runs did the same if their outlines and numbers are equal.
std::string outline_of(artifact::Program graph);
// Throws `Error` if a size is undefined there.
Sample sample_of(artifact::Program graph, Point point);
// Whether a graph with the sample's outline is, at the sample's point, what was traced there.
bool explains(const artifact::Program& graph, const Sample& sample);

// Takes the inputs' types from the graph. Every recorded stride is contiguous, since the recorder
// has written out each copy that a layout caused.
artifact::Variant make_variant(artifact::Program graph, artifact::Signature signature);

}  // namespace stoker::compiler
