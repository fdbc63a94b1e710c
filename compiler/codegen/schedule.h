#pragma once

#include "compiler/fusion/loop_nest.h"

namespace stoker::compiler {

constexpr int kWarpSize = 32;

// How a loop nest's elements are given to threads. A *team* of threads shares a row.
struct Schedule {
  // The variable along which neighbouring threads, and the lanes of a vector, advance. It is the
  // one that memory is contiguous in.
  SymbolId along = kRow;
  int width = 1;  // lanes in a vector
  int team = 1;
  int threads = 0;  // in a block
  // How many vectors of its row a thread keeps in registers, or 0 if it reads the row again for
  // each pass.
  int held = 0;

  int rows_per_block() const { return threads / team; }
};

// A nest in which `schedule.along` counts vectors, and `kLane` the elements of one.
struct ScheduledNest {
  LoopNest nest;
  Schedule schedule;
  Ranges ranges;
};

// The widest vector that is of use, whether or not the sizes are multiples of it.
int preferred_width(const LoopNest& nest);

ScheduledNest schedule(LoopNest nest, const Ranges& sizes);

// The offset of the first lane, if the lanes are neighbours in memory and aligned as a vector.
std::optional<Expr> vector_offset(const Expr& offset, int width);

// How many loads and stores move one element where a vector would be of use.
int scalar_accesses(const ScheduledNest& scheduled);

}  // namespace stoker::compiler
