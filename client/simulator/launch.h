#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/simulator/address_space.h"
#include "client/simulator/block_scheduler.h"
#include "client/simulator/host_kernel.h"
#include "client/simulator/launch_memory.h"
#include "client/simulator/traffic_counter.h"

namespace stoker::client::simulator {

// One run of a kernel's grid, with every access checked. Only one may run at a time.
class Launch {
 public:
  Launch(const HostKernel& kernel, StokerSimDim3 grid_size, StokerSimDim3 block_size,
         void** parameters, AddressSpace& addresses);

  // Throws the first `Fault`, with the block and the thread that caused it.
  void run(const std::shared_ptr<StreamState>& stream);

  // The rest serves the hooks that the kernel calls.
  static Launch& running() { return *running_; }

  BlockScheduler& scheduler() { return scheduler_; }
  std::string describe(const void* address) const;

  // Once this is inlined into a hook, the return address names one load or store of the kernel.
  [[gnu::always_inline]] void check(const void* address, size_t size, Access access) {
    if (scheduler_.is_on_stack(address)) return;
    check_off_stack(address, size, access, __builtin_return_address(0));
  }

 private:
  void check_off_stack(const void* address, size_t size, Access access, const void* instruction);
  void check_stray(const void* address, size_t size, Access access) const;
  [[noreturn]] void report(const Race& race, const Region& region, const void* address,
                           Access access) const;
  StokerSimDim3 block_at(uint64_t step) const;

  static inline Launch* running_ = nullptr;

  const HostKernel& kernel_;
  StokerSimDim3 grid_size_;
  StokerSimDim3 block_size_;
  uint64_t block_count_;
  Order order_;
  LaunchMemory memory_;
  BlockScheduler scheduler_;
  std::optional<TrafficCounter> traffic_;
  std::vector<uint64_t> first_phases_;  // Of each block so far, to name the other side of a race.
};

}  // namespace stoker::client::simulator
