#include "compiler/codegen/schedule.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

constexpr int kVectorBytes = 16;
constexpr int kBlockThreads = 128;
// A row stays in registers up to kMaxTeam * kHeldElements elements. A block of that many threads
// has 128 registers for each on every architecture, which leaves room for several values.
constexpr int kMaxTeam = 512;
constexpr int kHeldElements = 16;
constexpr int kMaxHeldVectors = 8;
constexpr int kStreamingTeam = 256;
// Where threads advance along the rows, one thread walks this many columns alone.
constexpr int kMaxSerialColumns = 64;
constexpr int kColumnTeam = 16;

struct Access {
  const Expr* offset;
  DType dtype;
};

std::vector<Access> accesses_of(const LoopNest& nest) {
  std::vector<Access> accesses;
  for (const Instruction& instruction : nest.body) {
    if (const auto* load = instruction.as<loop::Load>())
      accesses.push_back({&load->offset, instruction.dtype});
  }
  for (const Store& store : nest.stores)
    accesses.push_back({&store.offset, nest.body[store.value].dtype});
  return accesses;
}

// How far apart in memory a warp's accesses lie if its threads advance along `variable`, summed
// over the accesses that move with both variables.
double scatteredness(const LoopNest& nest, const Ranges& ranges, SymbolId variable) {
  const int64_t steps = std::min<int64_t>(ranges.typical(ranges.extent(variable)), kWarpSize) - 1;
  if (steps <= 0) return std::numeric_limits<double>::infinity();
  double total = 0;
  for (const auto& [offset, dtype] : accesses_of(nest)) {
    if (!offset->uses(kRow) || !offset->uses(kColumn)) continue;
    const auto span =
        static_cast<double>(ranges.typical(offset->substitute(variable, steps) - *offset));
    // Beyond a 32-byte sector, further is no worse.
    total += std::min(std::abs(span) / static_cast<double>(steps) * size_of(dtype), 32.0);
  }
  return total;
}

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

void assign_threads(Schedule& schedule, int64_t most_columns) {
  const bool along_columns = schedule.along == kColumn;
  const int64_t most_held = std::clamp(kHeldElements / schedule.width, 1, kMaxHeldVectors);
  if (!along_columns) {
    schedule.team = most_columns <= kMaxSerialColumns ? 1 : kColumnTeam;
  } else if (most_columns <= kWarpSize) {
    schedule.team = static_cast<int>(std::bit_ceil<uint64_t>(std::max<int64_t>(most_columns, 1)));
  } else if (most_columns <= kMaxTeam * most_held) {
    schedule.team = static_cast<int>(divide_up(most_columns, most_held * kWarpSize) * kWarpSize);
  } else {
    schedule.team = kStreamingTeam;
  }
  if (most_columns <= schedule.team * most_held) {
    schedule.held = static_cast<int>(std::max<int64_t>(divide_up(most_columns, schedule.team), 1));
  }
  if (along_columns) {
    schedule.threads = schedule.team > kWarpSize ? schedule.team : kBlockThreads;
  } else {
    schedule.threads = schedule.team > 1 ? schedule.team * kWarpSize : kBlockThreads;
  }
}

}  // namespace

int preferred_width(const LoopNest& nest) {
  // Masks and indices are a small part of the traffic beside the numbers that they select.
  int narrowest = kVectorBytes;
  int narrowest_float = kVectorBytes;
  int widest = 1;
  for (const auto& [offset, dtype] : accesses_of(nest)) {
    narrowest = std::min(narrowest, size_of(dtype));
    widest = std::max(widest, size_of(dtype));
    if (is_float(dtype)) narrowest_float = std::min(narrowest_float, size_of(dtype));
  }
  if (narrowest_float < kVectorBytes) return kVectorBytes / narrowest_float;
  return std::min(kVectorBytes / narrowest, 2 * kVectorBytes / widest);
}

ScheduledNest schedule(LoopNest nest, const Ranges& sizes) {
  Schedule schedule{.width = preferred_width(nest)};
  if (const Ranges whole = nest.ranges(sizes);
      nest.columns != 1 &&
      scatteredness(nest, whole, kColumn) <= scatteredness(nest, whole, kRow)) {
    schedule.along = kColumn;
  }
  Expr& extent = schedule.along == kRow ? nest.rows : nest.columns;
  while (!divide_exactly(extent, schedule.width)) schedule.width /= 2;
  extent = *divide_exactly(extent, schedule.width);

  Ranges ranges = nest.ranges(sizes);
  ranges.set_extent(kLane, schedule.width);
  const Expr element = Expr::symbol(schedule.along) * schedule.width + Expr::symbol(kLane);
  nest.for_each_expr(
      [&](Expr& expr) { expr = simplify(expr.substitute(schedule.along, element), ranges); });
  assign_threads(schedule, ranges.bounds(nest.columns).high);
  return {std::move(nest), schedule, std::move(ranges)};
}

std::optional<Expr> vector_offset(const Expr& offset, int width) {
  const Expr first = offset - Expr::symbol(kLane);
  if (first.uses(kLane) || !divide_exactly(first, width)) return std::nullopt;
  return first;
}

int scalar_accesses(const ScheduledNest& scheduled) {
  const auto& [nest, schedule, ranges] = scheduled;
  const bool is_narrow = schedule.width < preferred_width(nest);
  return static_cast<int>(std::ranges::count_if(accesses_of(nest), [&](const Access& access) {
    if (is_narrow) return access.offset->uses(schedule.along) || access.offset->uses(kLane);
    return access.offset->uses(kLane) && !vector_offset(*access.offset, schedule.width);
  }));
}

}  // namespace stoker::compiler
