#include "compiler/fusion/traffic.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "compiler/graph/limits.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

// A launch takes over a microsecond, in which a data-centre GPU moves about this much.
constexpr double kLaunchBytes = 4 << 20;

Expr bytes_in(const Value& value) { return artifact::product(value.shape) * size_of(value.dtype); }

bool moves_with_both(const Access& access) {
  return access.offset->uses(kRow) && access.offset->uses(kColumn);
}

// As if the buffer had no end.
Expr bytes_visited(const Access& access, const LoopNest& nest) {
  const bool looks_up = has_lookups(*access.offset);
  const Expr rows = looks_up || access.offset->uses(kRow) ? nest.rows : 1;
  const Expr columns = looks_up || access.offset->uses(kColumn) ? nest.columns : 1;
  return rows * columns * size_of(access.dtype);
}

// A broadcast leaves digits of the position out of the offset. Those of a fixed range are exact,
// and the buffer's size bounds the rest.
Expr distinct_bytes(const Access& access, const LoopNest& nest, const TensorGraph& graph) {
  const Ranges ranges = nest.ranges(graph.ranges());
  const Expr visited = bytes_visited(access, nest);
  double combinations = size_of(access.dtype);
  for (const auto& [stride, digit] : linear_form(*access.offset).terms) {
    const auto [low, high] = ranges.bounds(digit);
    combinations *= static_cast<double>(high) - static_cast<double>(low) + 1;
  }
  if (combinations >= static_cast<double>(ranges.bounds(visited).high)) return visited;
  return min(visited, static_cast<int64_t>(combinations));
}

}  // namespace

double typical_bytes(const TensorGraph& graph, ValueId value) {
  double bytes = size_of(graph[value].dtype);
  for (const Expr& size : graph[value].shape) {
    bytes *= static_cast<double>(graph.ranges().typical(size));
  }
  return bytes;
}

double spacing(const Access& access, SymbolId variable, const Ranges& ranges) {
  const int64_t per_sector = limits::kSectorBytes / size_of(access.dtype);
  const int64_t steps = std::min(ranges.typical(ranges.extent(variable)), per_sector) - 1;
  if (steps <= 0) return limits::kSectorBytes;
  const Expr& offset = *access.offset;
  const auto span =
      static_cast<double>(ranges.typical(offset.substitute(variable, steps) - offset));
  return std::min<double>(std::abs(span) / static_cast<double>(steps) * size_of(access.dtype),
                          limits::kSectorBytes);
}

SymbolId contiguous_variable(const LoopNest& nest, const Ranges& sizes) {
  if (nest.columns == 1) return kRow;
  if (nest.rows == 1) return kColumn;
  const Ranges ranges = nest.ranges(sizes);
  double advantage = 0;
  for (const Access& access : nest.accesses()) {
    if (!moves_with_both(access)) continue;
    advantage += spacing(access, kRow, ranges) - spacing(access, kColumn, ranges);
  }
  return advantage >= 0 ? kColumn : kRow;
}

Expr bytes_reached(const Access& access, const LoopNest& nest, const TensorGraph& graph) {
  return simplify(min(distinct_bytes(access, nest, graph), bytes_in(graph[access.buffer])),
                  graph.ranges());
}

Expr least_bytes(const LoopNest& nest, const TensorGraph& graph) {
  std::map<ValueId, Expr> by_buffer;
  for (const Access& access : nest.accesses()) {
    by_buffer[access.buffer] = by_buffer[access.buffer] + distinct_bytes(access, nest, graph);
  }
  Expr total;
  for (const auto& [buffer, bytes] : by_buffer) {
    total = total + simplify(min(bytes, bytes_in(graph[buffer])), graph.ranges());
  }
  return total;
}

double cost_of(const LoopNest& nest, const TensorGraph& graph) {
  const Ranges ranges = nest.ranges(graph.ranges());
  const SymbolId along = contiguous_variable(nest, graph.ranges());
  double cost = kLaunchBytes;
  for (const Access& access : nest.accesses()) {
    double bytes = std::min(static_cast<double>(ranges.typical(bytes_visited(access, nest))),
                            typical_bytes(graph, access.buffer));
    // Without a reduction, tiles gather a scattered load.
    if (nest.columns == 1 ? !access.load : moves_with_both(access)) {
      bytes *= std::max(spacing(access, along, ranges) / size_of(access.dtype), 1.0);
    }
    cost += bytes;
  }
  return cost;
}

}  // namespace stoker::compiler
