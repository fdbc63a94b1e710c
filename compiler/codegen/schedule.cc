#include "compiler/codegen/schedule.h"

#include <algorithm>
#include <bit>

#include "compiler/codegen/one_pass.h"
#include "compiler/codegen/placement.h"
#include "compiler/codegen/tiling.h"
#include "compiler/codegen/vectorize.h"
#include "compiler/fusion/traffic.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

using Kind = Schedule::Kind;
using limits::kWarpSize;

constexpr int kBlockThreads = 128;
constexpr int kStreamingThreads = 256;
constexpr int kMaxTeam = 512;

// With 64 bytes of loads in flight, half a multiprocessor's threads cover memory's latency.
constexpr int kRegistersInFlight = 16;
// What a thread takes of a row, and the most that it will take to keep the row in registers.
constexpr int kUsualElements = 16;
constexpr int kMaxElements = 32;
constexpr int kMaxSteps = 16;
// For addresses, accumulators and the math library.
constexpr int kReservedRegisters = 56;
// Steps are unrolled, and beyond this many instructions NVRTC takes longer than they are worth.
constexpr int kMaxUnrolled = 2048;

// Where threads advance along the rows, one thread walks this many columns alone.
constexpr int kMaxSerialColumns = 64;
// And teams are spaced by a warp if there are blocks enough, or else by one cache line.
constexpr int kCloseSpacing = 8;

int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

// How many steps a thread has registers for.
class StepBudget {
 public:
  explicit StepBudget(ScheduledNest scheduled) : width_(scheduled.schedule.width) {
    scheduled.schedule.steps = 2;
    const Placement placement(scheduled);
    registers_ = std::max(placement.registers_per_step(), 1);
    rereads_ = std::ranges::count_if(placement.rounds(), &Placement::Round::has_pass) > 1;
    unrollable_ = kMaxUnrolled / width_ / static_cast<int>(scheduled.nest.body.size());
  }

  int in_flight() const { return limit(kRegistersInFlight / registers_); }
  int usual() const { return limit(std::min(kUsualElements / width_, fitting(kMaxTeam))); }
  // More than the usual pays if it saves a read, or unrolls a window that one thread walks alone.
  int most(int threads, int team) const {
    if (team == 1) return std::clamp(std::min(fitting(threads), unrollable_), 1, kMaxSteps);
    if (!rereads_) return usual();
    return std::clamp(std::min(kMaxElements / width_, fitting(threads)), 1, kMaxElements);
  }
  bool rereads() const { return rereads_; }

 private:
  int fitting(int threads) const {
    return (limits::registers_per_thread(threads) - kReservedRegisters) / registers_;
  }
  int limit(int steps) const { return std::clamp(std::min(steps, unrollable_), 1, kMaxSteps / 2); }

  int width_;
  int registers_;
  int unrollable_;
  bool rereads_;
};

ScheduledKernel pointwise(ScheduledNest scheduled) {
  Schedule& schedule = scheduled.schedule;
  // A small tensor is done soonest by as many threads as it has vectors.
  const Interval vectors = scheduled.ranges.bounds(scheduled.nest.rows);
  const int64_t one_wave = 4 * limits::kBlocksToFillAGpu * kBlockThreads;
  int64_t steps = std::max(StepBudget(scheduled).in_flight(), 2);
  steps = std::min({steps, vectors.high / one_wave, std::max<int64_t>(vectors.low / one_wave, 2)});
  schedule.steps = static_cast<int>(std::bit_floor<uint64_t>(std::max<int64_t>(steps, 1)));

  const Expr step = schedule.steps > 1 ? Expr::symbol(kStep) : 0;
  schedule.positions[kRow] =
      (Expr::symbol(kBlock) * schedule.steps + step) * kBlockThreads + Expr::symbol(kThread);
  const Expr blocks = ceil_div(scheduled.nest.rows, int64_t{kBlockThreads} * schedule.steps);
  return {.phases = {std::move(scheduled)}, .blocks = blocks, .threads = kBlockThreads};
}

// A part of a warp for a short row, and whole warps for a longer one.
int team_for_rows(int64_t columns, const Schedule& schedule, const StepBudget& budget) {
  if (columns <= kWarpSize) {
    const int team = static_cast<int>(std::bit_ceil<uint64_t>(std::max<int64_t>(columns, 1)));
    return schedule.width > 1 && team >= 2 * kCloseSpacing ? team / 2 : team;
  }
  const int64_t warps = divide_up(columns, int64_t{budget.usual()} * kWarpSize);
  if (warps * kWarpSize <= kMaxTeam) return static_cast<int>(warps) * kWarpSize;
  return columns <= int64_t{kMaxTeam} * budget.most(kMaxTeam, kMaxTeam) ? kMaxTeam
                                                                        : kStreamingThreads;
}

int spacing_for_columns(int64_t columns, int64_t rows, const StepBudget& budget) {
  const int serial = budget.rereads() ? budget.most(kBlockThreads, 1) : kMaxSteps;
  const bool plenty = rows >= limits::kBlocksToFillAGpu * kBlockThreads;
  if (columns <= (plenty && !budget.rereads() ? kMaxSerialColumns : serial)) return 1;
  const int warps = kStreamingThreads / kWarpSize;
  const int64_t held_by_warps = int64_t{warps} * budget.most(kStreamingThreads, warps);
  if (budget.rereads() && columns > held_by_warps) return kCloseSpacing;
  return plenty || columns <= kMaxSerialColumns ? kWarpSize : kCloseSpacing;
}

ScheduledKernel reduction(ScheduledNest scheduled, int64_t longest_row) {
  auto& [nest, schedule, ranges] = scheduled;
  const StepBudget budget(scheduled);
  int64_t columns = ranges.bounds(nest.columns).high;
  if (schedule.kind == Kind::kRowReduction) {
    columns = std::min(columns, longest_row / schedule.width);
    schedule.team = team_for_rows(columns, schedule, budget);
  } else {
    schedule.spacing = spacing_for_columns(columns, ranges.typical(nest.rows), budget);
    schedule.team = schedule.spacing == 1 ? 1 : kStreamingThreads / schedule.spacing;
  }
  const int span = schedule.team * schedule.spacing;
  const int threads = span > kWarpSize ? span : kBlockThreads;

  const int64_t steps = std::max<int64_t>(divide_up(columns, schedule.team), 1);
  schedule.streams = steps > budget.most(threads, schedule.team);
  schedule.steps =
      schedule.streams ? std::max(budget.usual(), budget.in_flight()) : static_cast<int>(steps);
  if (schedule.streams) gather_statistics_in_one_pass(nest);

  const Expr thread = Expr::symbol(kThread);
  const int rows_per_block = threads / schedule.team;
  schedule.positions[kRow] = Expr::symbol(kBlock) * rows_per_block +
                             floor_div(thread, span) * schedule.spacing +
                             mod(thread, schedule.spacing);
  schedule.positions[kColumn] = (schedule.streams ? Expr::symbol(kChunk) : 0) +
                                Expr::symbol(kStep) * schedule.team + member_of_team(schedule);
  const Expr blocks = ceil_div(nest.rows, rows_per_block);
  return {.phases = {std::move(scheduled)}, .blocks = blocks, .threads = threads};
}

ScheduledKernel choose_schedule(const LoopNest& nest, const Ranges& sizes, int64_t longest_row) {
  if (!nest.has_reduction()) {
    if (std::optional<ScheduledKernel> tiled = schedule_in_tiles(nest, sizes)) return *tiled;
    return pointwise(vectorize(nest, {}, sizes));
  }
  const SymbolId along = contiguous_variable(nest, sizes);
  const Kind kind = along == kColumn ? Kind::kRowReduction : Kind::kColumnReduction;
  return reduction(vectorize(nest, {.kind = kind, .along = along}, sizes), longest_row);
}

}  // namespace

bool Schedule::is_stepped(SymbolId variable) const {
  if (variable == kLane) return is_stepped(along);
  if (reduces()) return variable == kColumn;
  return kind == Kind::kTiled ? variable == kRow || variable == kColumn
                              : variable == kRow && steps > 1;
}

Expr member_of_team(const Schedule& schedule) {
  return mod(floor_div(Expr::symbol(kThread), schedule.spacing), schedule.team);
}

ScheduledKernel schedule(const LoopNest& nest, const Ranges& sizes, int64_t longest_row) {
  ScheduledKernel kernel = choose_schedule(nest, sizes, longest_row);
  for (auto& [code, schedule, ranges] : kernel.phases) {
    ranges.set_extent(kBlock, kernel.blocks);
    ranges.set_extent(kThread, kernel.threads);
    ranges.set_extent(kStep, schedule.steps);
    ranges.set_extent(kChunk, code.columns);
    for (auto& [variable, position] : schedule.positions) position = simplify(position, ranges);
  }
  return kernel;
}

}  // namespace stoker::compiler
