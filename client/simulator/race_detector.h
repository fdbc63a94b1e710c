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

  [[gnu::always_inline]] std::optional<Race> record(size_t offset, size_t size, Access access,
                                                    const Moment& now) {
    if (!cells_ || ((offset | size) & ((size_t{1} << cell_shift_) - 1)) != 0) refine(offset | size);
    Cell* const end = cells_.get() + ((offset + size) >> cell_shift_);
    for (Cell* slot = cells_.get() + (offset >> cell_shift_); slot != end; ++slot) {
      const Cell last = *slot;
      const bool same_block = last.phase >= now.first_phase_of_block;
      AccessSet by_thread = 0;
      AccessSet by_other_threads = 0;
      if (last.phase == now.phase) {
        by_other_threads = last.by_other_threads;
        (last.thread == now.thread ? by_thread : by_other_threads) |= last.by_thread;
      }
      const AccessSet by_block = same_block ? last.by_block : 0;
      const AccessSet by_earlier_blocks = last.by_earlier_blocks | (same_block ? 0 : last.by_block);
      if (conflicts(by_earlier_blocks | by_other_threads, access) != 0) [[unlikely]] {
        return explain(last, conflicts(by_other_threads, access),
                       conflicts(by_earlier_blocks, access), now);
      }
      *slot = {.phase = now.phase,
               .thread = now.thread,
               .by_thread = by_thread | access,
               .by_other_threads = by_other_threads,
               .by_block = by_block | access,
               .by_earlier_blocks = by_earlier_blocks};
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
  static Race explain(Cell last, AccessSet in_block, AccessSet across_blocks, const Moment& now);

  size_t size_;
  int cell_shift_ = 4;
  std::unique_ptr<Cell, Free> cells_;
};

}  // namespace stoker::client::simulator
