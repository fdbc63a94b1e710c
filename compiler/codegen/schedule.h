#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/fusion/loop_nest.h"

namespace stoker::compiler {

// How a loop nest's elements are given to threads. A thread takes `steps` vectors at a time, and
// starts all their loads before it uses any.
struct Schedule {
  enum class Kind : uint8_t { kPointwise, kTiled, kRowReduction, kColumnReduction };

  Kind kind = Kind::kPointwise;
  // The variable along which neighbouring threads, and the lanes of a vector, advance. It is the
  // one that memory is contiguous in.
  SymbolId along = kRow;
  int width = 1;  // lanes in a vector
  int steps = 1;
  // In a reduction, a team of threads shares a row. They are `spacing` apart in the block.
  int team = 1;
  int spacing = 1;
  // The row is longer than a team's steps, so each pass over it is a loop that reads it in chunks.
  // Otherwise it stays in registers.
  bool streams = false;
  // The nest's variables, in terms of `kBlock`, `kThread`, `kStep` and `kChunk`. They may pass the
  // ends of their ranges.
  std::map<SymbolId, Expr> positions;

  bool reduces() const { return kind == Kind::kRowReduction || kind == Kind::kColumnReduction; }
  // Whether a variable changes from one step to the next.
  bool is_stepped(SymbolId variable) const;
};

// From 0 to `team` - 1, in terms of `kThread`.
Expr member_of_team(const Schedule& schedule);

// A nest in which `schedule.along` counts vectors, and `kLane` the elements of one.
struct ScheduledNest {
  LoopNest nest;
  Schedule schedule;
  Ranges ranges;
};

// An array in shared memory. Nests name tile n as the buffer `tile_buffer(n)`.
struct Tile {
  DType dtype = DType::kFloat32;
  int size = 0;
};
constexpr ValueId tile_buffer(int number) { return -1 - number; }
constexpr bool is_tile(ValueId buffer) { return buffer < 0; }
constexpr int tile_number(ValueId buffer) { return -1 - buffer; }

struct ScheduledKernel {
  std::vector<ScheduledNest> phases;  // with a barrier between them
  std::vector<Tile> tiles;
  Expr blocks;
  int threads = 0;
};

// `longest_row` promises that no row has more columns, whatever `sizes` allow.
ScheduledKernel schedule(const LoopNest& nest, const Ranges& sizes, int64_t longest_row);

}  // namespace stoker::compiler
