#include "compiler/codegen/tiling.h"

#include <algorithm>

#include "artifact/error.h"
#include "compiler/codegen/vectorize.h"
#include "compiler/fusion/traffic.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

constexpr int kThreads = 128;
// A tile's side is this many vectors, which is one cache line, or else a warp of elements.
constexpr int kVectorsInASide = 8;
constexpr int kMaxSide = 64;
// With a shorter axis most of a tile would be empty, and caches do better.
constexpr int64_t kMinExtent = 8;
constexpr int kBankBytes = 4;

// The flat position as `(plane * rows + row) * columns + column`.
struct Grid {
  Expr planes;
  Expr rows;
  Expr columns;
};

// The grid whose rows are the digit of the position that has stride 1 in this offset.
std::optional<Grid> grid_for(const Expr& offset, const Expr& positions) {
  for (const auto& [stride, part] : linear_form(offset).terms) {
    const Expr::Atom* digit = part.as_atom();
    if (stride != 1 || !digit) continue;
    std::optional<Expr> rows;
    if (digit->op == Expr::Op::kMod) {
      rows = digit->operands[1];
      digit = digit->operands[0].as_atom();
    }
    if (!digit || digit->op != Expr::Op::kFloorDiv || digit->operands[0] != Expr::symbol(kRow)) {
      continue;
    }
    const Expr& columns = digit->operands[1];
    if (!rows) rows = divide_exactly(positions, columns);
    if (!rows) continue;
    if (const std::optional<Expr> planes = divide_exactly(positions, *rows * columns)) {
      return Grid{*planes, *rows, columns};
    }
  }
  return std::nullopt;
}

// Each phase has its own width, and the greater decides.
int side_for(const LoopNest& nest, const Ranges& ranges) {
  int width = preferred_width(nest);
  for (const Access& access : nest.accesses()) {
    const int size = size_of(access.dtype);
    if (spacing(access, kColumn, ranges) > size)
      width = std::max(width, limits::kVectorBytes / size);
  }
  return std::clamp(kVectorsInASide * width, limits::kWarpSize, kMaxSide);
}

// One phase. Threads lie along a side of the tile, and step across it.
ScheduledNest sweep(const LoopNest& nest, SymbolId along, int side, const Ranges& sizes) {
  ScheduledNest phase = vectorize(nest, {.kind = Schedule::Kind::kTiled, .along = along}, sizes);
  Schedule& schedule = phase.schedule;
  const int vectors = side / schedule.width;
  const int lines_at_once = kThreads / vectors;
  ensure(lines_at_once <= side, "a tile has fewer vectors than its block has threads");
  schedule.steps = side / lines_at_once;

  const Expr block = Expr::symbol(kBlock);
  const Expr thread = Expr::symbol(kThread);
  const Expr across = ceil_div(nest.columns, side);
  const Expr down = ceil_div(nest.rows, side);
  const std::map<SymbolId, Expr> tile{{kColumn, mod(block, across)},
                                      {kRow, mod(floor_div(block, across), down)}};
  const SymbolId other = along == kRow ? kColumn : kRow;
  schedule.positions = {{kPlane, floor_div(floor_div(block, across), down)},
                        {along, tile.at(along) * vectors + mod(thread, vectors)},
                        {other, tile.at(other) * side + Expr::symbol(kStep) * lines_at_once +
                                    floor_div(thread, vectors)}};
  return phase;
}

std::optional<ScheduledKernel> tile(LoopNest nest, const Grid& grid, Ranges sizes) {
  if (std::min(sizes.typical(grid.rows), sizes.typical(grid.columns)) < kMinExtent) return {};
  const Expr row = Expr::symbol(kRow);
  const Expr column = Expr::symbol(kColumn);
  sizes.set_extent(kPlane, grid.planes);
  nest.rows = grid.rows;
  nest.columns = grid.columns;
  const Ranges ranges = nest.ranges(sizes);
  const Expr position = (Expr::symbol(kPlane) * grid.rows + row) * grid.columns + column;
  nest.for_each_expr([&](Expr& expr) { expr = simplify(expr.substitute(kRow, position), ranges); });

  const int side = side_for(nest, ranges);
  LoopNest fill{.rows = nest.rows, .columns = nest.columns};
  ScheduledKernel kernel{.threads = kThreads};
  int free_bytes = limits::shared_bytes_per_block(kThreads);
  for (const Access& access : nest.accesses()) {
    if (!access.load) continue;
    auto& load = std::get<loop::Load>(nest.body[*access.load].op);
    const int size = size_of(access.dtype);
    // The padding puts neighbouring columns in different banks.
    const int pitch = side + std::max(kBankBytes / size, 1);
    if (has_lookups(load.offset) || has_lookups(load.mask) || side * pitch * size > free_bytes ||
        spacing(access, kRow, ranges) != size ||
        spacing(access, kColumn, ranges) <
            std::min<int64_t>(kMinExtent * size, limits::kSectorBytes)) {
      continue;
    }
    free_bytes -= side * pitch * size;
    const int number = static_cast<int>(kernel.tiles.size());
    const Expr place = mod(column, side) * pitch + mod(row, side);
    kernel.tiles.push_back({access.dtype, side * pitch});
    fill.body.push_back(nest.body[*access.load]);
    fill.stores.push_back({.target = tile_buffer(number), .offset = place, .value = number});
    load = {tile_buffer(number), place, 1};
  }
  if (kernel.tiles.empty()) return std::nullopt;
  kernel.phases = {sweep(fill, kRow, side, sizes), sweep(nest, kColumn, side, sizes)};
  kernel.blocks = grid.planes * ceil_div(grid.rows, side) * ceil_div(grid.columns, side);
  return kernel;
}

}  // namespace

std::optional<ScheduledKernel> schedule_in_tiles(const LoopNest& nest, const Ranges& sizes) {
  const Ranges ranges = nest.ranges(sizes);
  for (const Access& access : nest.accesses()) {
    // A broadcast has such a digit too, but no stride.
    if (!access.load || spacing(access, kRow, ranges) <= size_of(access.dtype)) continue;
    const std::optional<Grid> grid = grid_for(*access.offset, nest.rows);
    if (!grid) continue;
    if (std::optional<ScheduledKernel> kernel = tile(nest, *grid, sizes)) return kernel;
  }
  return std::nullopt;
}

}  // namespace stoker::compiler
