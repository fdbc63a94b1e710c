#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/simulator/host_abi.h"
#include "client/simulator/host_kernel.h"
#include "client/simulator/race_detector.h"
#include "client/simulator/settings.h"

// The kernel's threadIdx, blockIdx, blockDim and gridDim.
extern "C" StokerSimPosition stoker_sim_position;

namespace stoker::client::simulator {

// The coordinates of the thread or block with this linear index.
StokerSimDim3 coordinates(uint64_t index, StokerSimDim3 size);
std::string to_string(StokerSimDim3 coordinates);

// Runs the threads of one block after another. A fiber runs threads to their end until one has to
// wait, and then stays with that one: a kernel with no barrier or shuffle needs a single fiber.
class BlockScheduler {
 public:
  static constexpr unsigned kWarpSize = 32;

  BlockScheduler(const HostKernel& kernel, void** parameters, StokerSimDim3 block_size,
                 Order order);

  // Throws what a thread threw, or `Fault` if the threads diverge. `now()` then names the thread.
  void run_block();

  const Moment& now() const { return now_; }

  bool is_on_stack(const void* address) const {
    return uintptr_t(address) - uintptr_t(current_->stack.data()) < current_->stack.size();
  }

  // These are called by the running thread, and return when the others have caught up. They are
  // inlined into their hooks because the CPU mispredicts every return that follows a switch.
  [[gnu::always_inline]] void barrier(int line) { wait(State::kAtBarrier, line); }

  [[gnu::always_inline]] uint64_t shuffle(unsigned mask, uint64_t value, int lane_xor, int line) {
    Thread& thread = threads_[now_.thread];
    thread.mask = mask;
    thread.source_lane = (now_.thread % kWarpSize) ^ static_cast<unsigned>(lane_xor);
    thread.value = value;
    wait(State::kAtShuffle, line);
    return thread.received;
  }

 private:
  enum class State : uint8_t { kExited, kAtBarrier, kAtShuffle };

  struct Worker {
    boost::context::fiber fiber;  // Empty while it runs.
    std::span<std::byte> stack;
  };

  struct Thread {
    StokerSimDim3 position{};
    State state = State::kExited;
    int line = 0;
    unsigned mask = 0;
    unsigned source_lane = 0;
    uint64_t value = 0;
    uint64_t received = 0;
    Worker* worker = nullptr;  // Null before it starts and after it exits.
  };

  [[gnu::always_inline]] void wait(State state, int line) {
    threads_[now_.thread].state = state;
    threads_[now_.thread].line = line;
    switch_to(next_worker());
  }

  [[gnu::always_inline]] void switch_to(Worker& worker) {
    previous_ = std::exchange(current_, &worker);
    boost::context::fiber suspended = std::move(worker.fiber).resume();
    previous_->fiber = std::move(suspended);
  }

  // Enters the next ready thread. Threads hand over directly, and the last returns to `main_`.
  Worker& next_worker();
  Worker& new_worker();
  [[noreturn]] void work();
  void run_ready_threads();
  void run_all_threads();
  unsigned in_order(unsigned step, size_t count) const;

  void finish_shuffles(unsigned first_thread);
  void exchange_values(unsigned first_thread, unsigned mask);
  void check_lanes(unsigned thread);
  // The first lane of the shuffle that `thread` waits at which is not there too, or -1.
  int absent_lane(unsigned thread) const;
  bool pass_barrier();
  std::string whereabouts(unsigned thread) const;

  const HostKernel& kernel_;
  void** parameters_;
  Order order_;
  Moment now_;
  std::vector<Thread> threads_;
  std::vector<unsigned> ready_;  // The next one is at the back.
  std::exception_ptr failure_;

  Worker main_;
  Worker* current_ = &main_;
  Worker* previous_ = nullptr;
  std::vector<Worker*> idle_;
  std::deque<Worker> workers_;
};

}  // namespace stoker::client::simulator
