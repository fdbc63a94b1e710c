#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "client/simulator/access.h"

namespace stoker::client::simulator {

// Who is running. Blocks run one after another, and a *phase* is one block's work between two
// barriers. Phases count from 1 through the whole launch.
struct Moment {
  uint64_t phase = 0;
  uint64_t first_phase_of_block = 0;
  unsigned thread = 0;
};

struct Race {
  AccessSet other = 0;
  bool same_block = false;
  // Where the other access was made. 0 if a later one has replaced its record.
  uint64_t phase = 0;
  unsigned thread = 0;
};

// Finds conflicting accesses to a buffer that nothing orders, whichever order they ran in. Within
// a launch, the only order between two threads is a barrier of their block.
class RaceDetector {
 public:
  explicit RaceDetector(size_t size) : size_(size) {}

  std::optional<Race> record(size_t offset, size_t size, Access access, const Moment& now) {
    if (!cells_ || ((offset | size) & ((size_t{1} << cell_shift_) - 1)) != 0) refine(offset | size);
    Cell* const end = cells_.get() + ((offset + size) >> cell_shift_);
    for (Cell* slot = cells_.get() + (offset >> cell_shift_); slot != end; ++slot) {
      Cell cell = *slot;
      if (cell.phase != now.phase) {
        if (cell.phase < now.first_phase_of_block) {
          cell.by_earlier_blocks |= cell.by_block;
          cell.by_block = 0;
        }
        cell.by_other_threads = 0;
        cell.by_thread = 0;
      } else if (cell.thread != now.thread) {
        cell.by_other_threads |= cell.by_thread;
        cell.by_thread = 0;
      }
      if (conflicts(cell.by_earlier_blocks | cell.by_other_threads, access) != 0) [[unlikely]] {
        return explain(*slot, cell, access, now);
      }
      cell.phase = now.phase;
      cell.thread = now.thread;
      cell.by_thread |= access;
      cell.by_block |= access;
      *slot = cell;
    }
    return std::nullopt;
  }

  void forget();

 private:
  struct Cell {
    uint64_t phase : 42;  // Of the last access. "Block" and "thread" below are those that made it.
    uint64_t thread : 10;
    uint64_t by_thread : 3;         // In that phase.
    uint64_t by_other_threads : 3;  // In that phase.
    uint64_t by_block : 3;
    uint64_t by_earlier_blocks : 3;
  };
  struct Free {
    void operator()(Cell* cells) const;
  };

  // Cells start as wide as a vector, and are split when an access needs a finer grain.
  void refine(size_t boundaries);
  static Race explain(Cell before, Cell current, Access access, const Moment& now);

  size_t size_;
  int cell_shift_ = 4;
  std::unique_ptr<Cell, Free> cells_;
};

}  // namespace stoker::client::simulator
