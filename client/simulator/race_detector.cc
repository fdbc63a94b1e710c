#include "client/simulator/race_detector.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <new>
#include <utility>

namespace stoker::client::simulator {

void RaceDetector::Free::operator()(Cell* cells) const { std::free(cells); }

void RaceDetector::forget() {
  if (cells_) std::fill_n(cells_.get(), size_ >> cell_shift_, Cell{});
}

void RaceDetector::refine(size_t boundaries) {
  const int shift = std::min(cell_shift_, std::countr_zero(boundaries));
  // calloc leaves the pages of a large buffer that the kernel never touches uncommitted.
  std::unique_ptr<Cell, Free> cells(
      static_cast<Cell*>(std::calloc((size_ >> shift) + 1, sizeof(Cell))));
  if (!cells) throw std::bad_alloc();
  const size_t parts = size_t{1} << (cell_shift_ - shift);
  for (size_t i = 0; cells_ && i < size_ >> cell_shift_; ++i) {
    if (cells_.get()[i].phase != 0) std::fill_n(cells.get() + i * parts, parts, cells_.get()[i]);
  }
  cells_ = std::move(cells);
  cell_shift_ = shift;
}

Race RaceDetector::explain(Cell last, AccessSet in_block, AccessSet across_blocks,
                           const Moment& now) {
  Race race{.other = in_block != 0 ? in_block : across_blocks, .same_block = in_block != 0};
  const bool last_was_concurrent =
      race.same_block ? last.thread != now.thread : last.phase < now.first_phase_of_block;
  if (last_was_concurrent && (last.by_thread & race.other) != 0) {
    race.other &= last.by_thread;
    race.phase = last.phase;
    race.thread = last.thread;
  }
  return race;
}

}  // namespace stoker::client::simulator
