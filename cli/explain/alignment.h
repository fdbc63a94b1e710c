#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "cli/graph_nodes.h"

namespace stoker::cli {

// Indices into an earlier list and a later one. Both ascend.
using Pairs = std::vector<std::pair<size_t, size_t>>;

// Says which node became which, with as few added and removed as it can.
Pairs align(std::span<const GraphNode> before, std::span<const GraphNode> after);

}  // namespace stoker::cli
