#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::cli {

// Where a tensor comes from.
struct Source {
  enum class Kind : uint8_t { kInput, kWeight, kConstant, kNode };

  Kind kind = Kind::kInput;
  size_t index = 0;   // into the signature's list of that kind, or into the nodes
  size_t result = 0;  // which of a node's
};

// A step of a captured graph, as people read it.
struct GraphNode {
  std::optional<artifact::NodeId> id;  // a return has none
  std::string op;
  std::string location;
  std::vector<std::string> arguments;  // "dim=-1", "self=tensor"
  std::vector<Source> operands;
  std::string results;  // their types
};

// In order. A branch is followed by its arms, and each arm, like the graph, ends in a "return".
// The variant need not have origins. One that is not valid may throw `std::out_of_range`.
std::vector<GraphNode> graph_nodes(const artifact::Variant& variant);

}  // namespace stoker::cli
