#pragma once

#include <boost/context/fiber.hpp>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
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
  BlockScheduler(const HostKernel& kernel, void** parameters, StokerSimDim3 block_size,
                 Order order);

  // Throws what a thread threw, or `Fault` if the threads diverge. `now()` then names the thread.
  void run_block();

  const Moment& now() const { return now_; }

  bool is_on_stack(const void* address) const {
    return uintptr_t(address) - uintptr_t(stack_.data()) < stack_.size();
  }

  // These are called by the running thread, and return when the others have caught up.
  void barrier(int line);
  uint64_t shuffle(unsigned mask, uint64_t value, int lane_xor, int line);

 private:
  enum class State : uint8_t { kExited, kAtBarrier, kAtShuffle };

  struct Thread {
    StokerSimDim3 position{};
    State state = State::kExited;
    int line = 0;
    unsigned mask = 0;
    unsigned source_lane = 0;
    uint64_t value = 0;
    uint64_t received = 0;
    std::span<std::byte> stack;
    boost::context::fiber fiber;
  };

  unsigned in_order(unsigned step, size_t count) const;
  void enter(unsigned thread);
  void start_threads();
  void run_fiber(boost::context::fiber fiber, std::span<std::byte> stack);
  void resume(unsigned thread);
  void wait(State state, int line);

  void finish_shuffles(unsigned first_thread);
  // The first lane of the shuffle that `thread` waits at which is not there too, or -1.
  int absent_lane(unsigned thread) const;
  bool pass_barrier();
  std::string whereabouts(unsigned thread) const;

  const HostKernel& kernel_;
  void** parameters_;
  Order order_;
  Moment now_;
  unsigned started_ = 0;
  std::span<std::byte> stack_;
  std::exception_ptr failure_;
  boost::context::fiber scheduler_;
  std::vector<Thread> threads_;
};

}  // namespace stoker::client::simulator
