#include "client/simulator/launch.h"

#include <algorithm>
#include <cfenv>

#include "client/simulator/fault.h"

namespace stoker::client::simulator {
namespace {

// A GPU rounds to nearest and keeps subnormals, whatever `torch.set_flush_denormal` did here.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

}  // namespace

Launch::Launch(const HostKernel& kernel, StokerSimDim3 grid_size, StokerSimDim3 block_size,
               void** parameters, AddressSpace& addresses)
    : kernel_(kernel),
      grid_size_(grid_size),
      block_size_(block_size),
      block_count_(uint64_t{grid_size.x} * grid_size.y * grid_size.z),
      order_(execution_order()),
      memory_(kernel, parameters, addresses),
      scheduler_(kernel, memory_.parameters(), block_size, order_) {}

void Launch::run(const std::shared_ptr<StreamState>& stream) {
  const DefaultFloatingPoint floating_point;
  running_ = this;
  stoker_sim_position = {.block_size = block_size_, .grid_size = grid_size_};
  const std::optional<std::string> log = traffic_log();
  if (log) traffic_.emplace();
  try {
    for (uint64_t step = 0; step < block_count_; ++step) {
      stoker_sim_position.block = block_at(step);
      first_phases_.push_back(scheduler_.now().phase + 1);
      memory_.begin_block();
      scheduler_.run_block();
    }
  } catch (const Fault& fault) {
    fail(fault.code(), "block {}, thread {}: {}", to_string(stoker_sim_position.block),
         to_string(coordinates(scheduler_.now().thread, block_size_)), fault.what());
  }
  memory_.commit(stream);
  if (log && traffic_) traffic_->append_to(*log, kernel_.name());
}

StokerSimDim3 Launch::block_at(uint64_t step) const {
  return coordinates(order_ == Order::kForward ? step : block_count_ - 1 - step, grid_size_);
}

std::string Launch::describe(const void* address) const {
  return scheduler_.is_on_stack(address) ? "a local variable" : memory_.describe(address);
}

void Launch::check_off_stack(const void* address, size_t size, Access access,
                             const void* instruction) {
  Region* region = memory_.find(address, size);
  if (region == nullptr) [[unlikely]] {
    check_stray(address, size, access);
    return;
  }
  const size_t offset = static_cast<const std::byte*>(address) - region->begin;
  region->accesses |= access;
  if (traffic_) [[unlikely]] {
    traffic_->record(instruction, *region, address, size, access, scheduler_.now());
  }

  if (region->writable) {
    if (const auto race = region->races.record(offset, size, access, scheduler_.now())) {
      report(*race, *region, address, access);
    }
  } else if (access != kRead) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} through a pointer to const at {}", noun(access),
         region->describe(address));
  }

  if (region->written == nullptr) return;
  if (access == kWrite) {
    region->written->mark(offset, size, true);
  } else if (const size_t gap = region->written->first_unwritten(offset, size);
             gap != offset + size) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} of never-written memory at {}{}", noun(access),
         region->describe(region->begin + gap), region->shared ? ". Is a barrier missing?" : "");
  }
}

void Launch::check_stray(const void* address, size_t size, Access access) const {
  const auto lies_in = [&](std::span<const std::byte> bytes) {
    const size_t offset = uintptr_t(address) - uintptr_t(bytes.data());
    return offset < bytes.size() && size <= bytes.size() - offset;
  };
  const bool is_constant =
      lies_in(kernel_.constants()) || lies_in(std::as_bytes(std::span(&stoker_sim_position, 1)));
  if (access == kRead && is_constant) return;
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds {} of {} bytes at {}", noun(access), size,
       describe(address));
}

void Launch::report(const Race& race, const Region& region, const void* address,
                    Access access) const {
  std::string other = race.same_block ? "another thread" : "another block";
  if (race.phase != 0) {
    const auto after = std::ranges::upper_bound(first_phases_, race.phase);
    other =
        fmt::format("block {}, thread {}", to_string(block_at(after - first_phases_.begin() - 1)),
                    to_string(coordinates(race.thread, block_size_)));
  }
  fail(CUDA_ERROR_LAUNCH_FAILED, "data race: this {} and the {} by {} meet at {}. {}", noun(access),
       noun(race.other), other, region.describe(address),
       race.same_block ? "Is a barrier missing?" : "Nothing orders two blocks.");
}

}  // namespace stoker::client::simulator
