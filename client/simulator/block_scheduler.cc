#include "client/simulator/block_scheduler.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <utility>

#include "client/simulator/fault.h"
#include "client/simulator/guarded_pool.h"

StokerSimPosition stoker_sim_position;

namespace stoker::client::simulator {
namespace {

namespace context = boost::context;

constexpr unsigned kWarpSize = 32;
constexpr size_t kStackSize = size_t{256} << 10;
constexpr size_t kStackGuard = size_t{64} << 10;

// Stacks outlive their fibers, and launches take turns with them.
std::span<std::byte> pooled_stack(size_t index) {
  static auto* pool = new GuardedPool(kStackSize, kStackGuard);
  // Staggered, or the tops of all the stacks would compete for the same cache sets.
  return pool->slot(index).first(kStackSize - index % 64 * 768);
}

struct BorrowedStack {
  std::span<std::byte> memory;

  context::stack_context allocate() const {
    context::stack_context stack;
    stack.size = memory.size();
    stack.sp = memory.data() + memory.size();
    return stack;
  }
  void deallocate(context::stack_context&) const noexcept {}
};

bool has_lane(unsigned mask, unsigned lane) { return (mask >> lane & 1) != 0; }

}  // namespace

StokerSimDim3 coordinates(uint64_t index, StokerSimDim3 size) {
  return {.x = static_cast<unsigned>(index % size.x),
          .y = static_cast<unsigned>(index / size.x % size.y),
          .z = static_cast<unsigned>(index / size.x / size.y)};
}

std::string to_string(StokerSimDim3 coordinates) {
  return fmt::format("({}, {}, {})", coordinates.x, coordinates.y, coordinates.z);
}

BlockScheduler::BlockScheduler(const HostKernel& kernel, void** parameters,
                               StokerSimDim3 block_size, Order order)
    : kernel_(kernel),
      parameters_(parameters),
      order_(order),
      threads_(size_t{block_size.x} * block_size.y * block_size.z) {
  for (size_t i = 0; i < threads_.size(); ++i) threads_[i].position = coordinates(i, block_size);
}

void BlockScheduler::run_block() {
  now_.first_phase_of_block = ++now_.phase;
  start_threads();
  const size_t warps = (threads_.size() + kWarpSize - 1) / kWarpSize;
  do {
    for (unsigned i = 0; i < warps; ++i) finish_shuffles(in_order(i, warps) * kWarpSize);
  } while (pass_barrier());
}

void BlockScheduler::barrier(int line) { wait(State::kAtBarrier, line); }

uint64_t BlockScheduler::shuffle(unsigned mask, uint64_t value, int lane_xor, int line) {
  const unsigned lane = now_.thread % kWarpSize;
  const unsigned source = lane ^ static_cast<unsigned>(lane_xor);
  if (source >= kWarpSize || !has_lane(mask, lane) || !has_lane(mask, source)) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "the shuffle at line {} pairs lanes {} and {}, but its mask is {:#010x}", line, lane,
         source, mask);
  }
  Thread& thread = threads_[now_.thread];
  thread.mask = mask;
  thread.source_lane = source;
  thread.value = value;
  wait(State::kAtShuffle, line);
  return thread.received;
}

unsigned BlockScheduler::in_order(unsigned step, size_t count) const {
  return order_ == Order::kForward ? step : count - 1 - step;
}

void BlockScheduler::enter(unsigned thread) {
  now_.thread = thread;
  stoker_sim_position.thread = threads_[thread].position;
  threads_[thread].state = State::kExited;  // Unless it waits before that.
}

void BlockScheduler::start_threads() {
  const auto run_unstarted = [this](context::fiber&& scheduler) {
    scheduler_ = std::move(scheduler);
    try {
      while (started_ < threads_.size()) {
        enter(in_order(started_++, threads_.size()));
        kernel_.run_thread(parameters_);
      }
    } catch (const std::exception&) {  // Not `...`: Boost unwinds an abandoned fiber by throwing.
      failure_ = std::current_exception();
    }
    return std::move(scheduler_);
  };
  started_ = 0;
  for (size_t fibers = 0; started_ < threads_.size(); ++fibers) {
    const std::span<std::byte> stack = pooled_stack(fibers);
    run_fiber(context::fiber(std::allocator_arg, BorrowedStack{stack}, run_unstarted), stack);
  }
}

void BlockScheduler::run_fiber(context::fiber fiber, std::span<std::byte> stack) {
  stack_ = stack;
  fiber = std::move(fiber).resume();
  if (failure_) std::rethrow_exception(failure_);
  threads_[now_.thread].fiber = std::move(fiber);
  threads_[now_.thread].stack = stack;
}

void BlockScheduler::resume(unsigned thread) {
  enter(thread);
  run_fiber(std::move(threads_[thread].fiber), threads_[thread].stack);
}

void BlockScheduler::wait(State state, int line) {
  threads_[now_.thread].state = state;
  threads_[now_.thread].line = line;
  scheduler_ = std::move(scheduler_).resume();
}

// Runs a warp until each of its lanes has exited or is at a barrier.
void BlockScheduler::finish_shuffles(unsigned first_thread) {
  const std::span<Thread> warp = std::span(threads_).subspan(
      first_thread, std::min<size_t>(kWarpSize, threads_.size() - first_thread));
  while (true) {
    int stuck = -1;
    unsigned ready = 0;
    for (unsigned lane = 0; lane < warp.size() && ready == 0; ++lane) {
      if (warp[lane].state != State::kAtShuffle) continue;
      if (absent_lane(first_thread + lane) < 0) ready = warp[lane].mask;
      if (stuck < 0) stuck = static_cast<int>(lane);
    }
    if (stuck < 0) return;
    if (ready == 0) {
      now_.thread = first_thread + stuck;
      const int lane = absent_lane(now_.thread);
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "divergent shuffle: the one at line {} waits for lane {}, which {}", warp[stuck].line,
           lane, whereabouts(first_thread + lane));
    }
    for (unsigned lane = 0; lane < warp.size(); ++lane) {
      if (has_lane(ready, lane)) warp[lane].received = warp[warp[lane].source_lane].value;
    }
    for (unsigned i = 0; i < warp.size(); ++i) {
      const unsigned lane = in_order(i, warp.size());
      if (has_lane(ready, lane)) resume(first_thread + lane);
    }
  }
}

int BlockScheduler::absent_lane(unsigned thread) const {
  const Thread& waiting = threads_[thread];
  for (unsigned lanes = waiting.mask; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const size_t index = thread / kWarpSize * kWarpSize + lane;
    if (index >= threads_.size()) return lane;
    const Thread& other = threads_[index];
    if (other.state != State::kAtShuffle || other.line != waiting.line ||
        other.mask != waiting.mask) {
      return lane;
    }
  }
  return -1;
}

// Returns false if every thread has exited.
bool BlockScheduler::pass_barrier() {
  const auto first = std::ranges::find(threads_, State::kAtBarrier, &Thread::state);
  if (first == threads_.end()) return false;
  for (unsigned i = 0; i < threads_.size(); ++i) {
    if (threads_[i].state == State::kAtBarrier && threads_[i].line == first->line) continue;
    now_.thread = first - threads_.begin();
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
         "divergent barrier: the one at line {} waits for thread {}, which {}", first->line,
         to_string(threads_[i].position), whereabouts(i));
  }
  ++now_.phase;
  for (unsigned i = 0; i < threads_.size(); ++i) resume(in_order(i, threads_.size()));
  return true;
}

std::string BlockScheduler::whereabouts(unsigned thread) const {
  if (thread >= threads_.size()) return "is past the end of the block";
  const Thread& other = threads_[thread];
  if (other.state == State::kExited) return "has exited";
  if (other.state == State::kAtBarrier)
    return fmt::format("is at a barrier at line {}", other.line);
  return fmt::format("is at a shuffle at line {} with mask {:#010x}", other.line, other.mask);
}

}  // namespace stoker::client::simulator
