#include "client/simulator/block_scheduler.h"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "client/simulator/fault.h"
#include "client/simulator/guarded_pool.h"

StokerSimPosition stoker_sim_position;

namespace stoker::client::simulator {
namespace {

namespace context = boost::context;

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

bool has_lane(unsigned mask, unsigned lane) {
  return lane < BlockScheduler::kWarpSize && (mask >> lane & 1) != 0;
}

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
  run_all_threads();
  const size_t warps = (threads_.size() + kWarpSize - 1) / kWarpSize;
  do {
    for (unsigned i = 0; i < warps; ++i) finish_shuffles(in_order(i, warps) * kWarpSize);
  } while (pass_barrier());
}

BlockScheduler::Worker& BlockScheduler::next_worker() {
  if (ready_.empty()) return main_;
  now_.thread = ready_.back();
  ready_.pop_back();
  Thread& thread = threads_[now_.thread];
  stoker_sim_position.thread = thread.position;
  if (thread.worker == nullptr) {
    if (idle_.empty()) idle_.push_back(&new_worker());
    thread.worker = idle_.back();
    idle_.pop_back();
  }
  return *thread.worker;
}

BlockScheduler::Worker& BlockScheduler::new_worker() {
  const auto entry = [this](context::fiber&& suspended) {
    previous_->fiber = std::move(suspended);
    try {
      work();
    } catch (const std::exception&) {  // Not `...`: Boost unwinds an abandoned fiber by throwing.
      failure_ = std::current_exception();
    }
    previous_ = std::exchange(current_, &main_);
    return std::move(main_.fiber);
  };
  const std::span<std::byte> stack = pooled_stack(workers_.size());
  return workers_.emplace_back(context::fiber(std::allocator_arg, BorrowedStack{stack}, entry),
                               stack);
}

void BlockScheduler::work() {
  while (true) {
    kernel_.run_thread(parameters_);
    Thread& thread = threads_[now_.thread];
    thread.state = State::kExited;
    idle_.push_back(std::exchange(thread.worker, nullptr));
    if (Worker& next = next_worker(); &next != current_) switch_to(next);
  }
}

void BlockScheduler::run_ready_threads() {
  if (order_ == Order::kForward) std::ranges::reverse(ready_);
  switch_to(next_worker());
  if (failure_) std::rethrow_exception(failure_);
}

void BlockScheduler::run_all_threads() {
  ready_.resize(threads_.size());
  std::iota(ready_.begin(), ready_.end(), 0);
  run_ready_threads();
}

unsigned BlockScheduler::in_order(unsigned step, size_t count) const {
  return order_ == Order::kForward ? step : count - 1 - step;
}

// Runs a warp until each of its lanes has exited or is at a barrier.
void BlockScheduler::finish_shuffles(unsigned first_thread) {
  const size_t end = std::min<size_t>(first_thread + kWarpSize, threads_.size());
  while (true) {
    std::optional<unsigned> stuck;
    for (unsigned thread = first_thread; thread < end && ready_.empty(); ++thread) {
      if (threads_[thread].state != State::kAtShuffle) continue;
      check_lanes(thread);
      if (absent_lane(thread) < 0) exchange_values(first_thread, threads_[thread].mask);
      if (!stuck) stuck = thread;
    }
    if (!stuck) return;
    if (ready_.empty()) {
      now_.thread = *stuck;
      const int lane = absent_lane(*stuck);
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
           "divergent shuffle: the one at line {} waits for lane {}, which {}",
           threads_[*stuck].line, lane, whereabouts(first_thread + lane));
    }
    run_ready_threads();
  }
}

void BlockScheduler::exchange_values(unsigned first_thread, unsigned mask) {
  for (unsigned lanes = mask; lanes != 0; lanes &= lanes - 1) {
    const unsigned thread = first_thread + std::countr_zero(lanes);
    check_lanes(thread);
    threads_[thread].received = threads_[first_thread + threads_[thread].source_lane].value;
    ready_.push_back(thread);
  }
}

inline void BlockScheduler::check_lanes(unsigned thread) {
  const Thread& waiting = threads_[thread];
  if (has_lane(waiting.mask, thread % kWarpSize) && has_lane(waiting.mask, waiting.source_lane)) {
    return;
  }
  now_.thread = thread;
  fail(CUDA_ERROR_ILLEGAL_INSTRUCTION,
       "the shuffle at line {} pairs lanes {} and {}, but its mask is {:#010x}", waiting.line,
       thread % kWarpSize, waiting.source_lane, waiting.mask);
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
  run_all_threads();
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
