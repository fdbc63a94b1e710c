#include "compiler/codegen/vectorize.h"

#include <algorithm>

#include "compiler/graph/limits.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {

using limits::kVectorBytes;

int preferred_width(const LoopNest& nest) {
  // Masks and indices are a small part of the traffic beside the numbers that they select.
  int narrowest = kVectorBytes;
  int narrowest_float = kVectorBytes;
  int widest = 1;
  for (const Access& access : nest.accesses()) {
    const int size = size_of(access.dtype);
    narrowest = std::min(narrowest, size);
    widest = std::max(widest, size);
    if (is_float(access.dtype)) narrowest_float = std::min(narrowest_float, size);
  }
  if (narrowest_float < kVectorBytes) return kVectorBytes / narrowest_float;
  return std::min(kVectorBytes / narrowest, 2 * kVectorBytes / widest);
}

ScheduledNest vectorize(LoopNest nest, Schedule schedule, const Ranges& sizes) {
  Expr& extent = schedule.along == kRow ? nest.rows : nest.columns;
  schedule.width = preferred_width(nest);
  while (!divide_exactly(extent, schedule.width)) schedule.width /= 2;
  extent = *divide_exactly(extent, schedule.width);

  Ranges ranges = nest.ranges(sizes);
  ranges.set_extent(kLane, schedule.width);
  const Expr element = Expr::symbol(schedule.along) * schedule.width + Expr::symbol(kLane);
  nest.for_each_expr(
      [&](Expr& expr) { expr = simplify(expr.substitute(schedule.along, element), ranges); });
  return {std::move(nest), std::move(schedule), std::move(ranges)};
}

std::optional<Expr> vector_offset(const Expr& offset, int width) {
  const Expr first = offset - Expr::symbol(kLane);
  if (first.uses(kLane) || !divide_exactly(first, width)) return std::nullopt;
  return first;
}

int scalar_accesses(const ScheduledKernel& kernel) {
  int count = 0;
  for (const auto& [nest, schedule, ranges] : kernel.phases) {
    const bool is_narrow = schedule.width < preferred_width(nest);
    for (const Access& access : nest.accesses()) {
      const Expr& offset = *access.offset;
      if (is_tile(access.buffer)) continue;
      count += is_narrow ? offset.uses(schedule.along) || offset.uses(kLane)
                         : offset.uses(kLane) && !vector_offset(offset, schedule.width);
    }
  }
  return count;
}

}  // namespace stoker::compiler
