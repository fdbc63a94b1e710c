#include "client/simulator/launch_memory.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "client/simulator/fault.h"
#include "client/simulator/guarded_pool.h"

namespace stoker::client::simulator {
namespace {

constexpr size_t kPageSize = 4096;
// A buffer above this size stays where it is, so that a huge input costs no copy.
constexpr size_t kLargestCopy = size_t{64} << 20;
constexpr size_t kGapBetweenCopies = size_t{4} << 30;

// Launches take turns, so they can all use the same slots.
GuardedPool& copies() {
  static auto* pool = new GuardedPool(kLargestCopy + kPageSize, kGapBetweenCopies);
  return *pool;
}

// Empty extents overlap only themselves.
bool overlap(const Extent& a, const Extent& b) {
  return a.begin == b.begin || (a.begin < b.end && b.begin < a.end);
}

size_t distance(const Region& region, const void* address) {
  const auto offset = static_cast<ptrdiff_t>(uintptr_t(address) - uintptr_t(region.begin));
  if (offset < 0) return 0 - static_cast<size_t>(offset);
  return std::max<size_t>(offset, region.size) - region.size;
}

}  // namespace

const Region::Name& Region::name_at(const void* address) const {
  const auto offset = static_cast<ptrdiff_t>(uintptr_t(address) - uintptr_t(begin));
  const Name* best = &*std::ranges::min_element(names, {}, &Name::offset);
  for (const Name& name : names) {
    if (std::cmp_less_equal(name.offset, offset) && name.offset > best->offset) best = &name;
  }
  return *best;
}

std::string Region::describe(const void* address) const {
  const Name& name = name_at(address);
  return fmt::format("offset {} of {}, which has {} bytes",
                     static_cast<ptrdiff_t>(uintptr_t(address) - uintptr_t(begin) - name.offset),
                     name.text, size - name.offset);
}

LaunchMemory::LaunchMemory(const HostKernel& kernel, void** parameters, AddressSpace& addresses)
    : pointers_(kernel.parameters().size()),
      parameters_(parameters, parameters + kernel.parameters().size()) {
  for (size_t i = 0; i < pointers_.size(); ++i) {
    if (!kernel.parameters()[i].is_pointer) continue;
    std::memcpy(static_cast<void*>(&pointers_[i]), parameters[i], sizeof(void*));
    parameters_[i] = static_cast<void*>(&pointers_[i]);
    // An empty tensor's pointer is null.
    if (pointers_[i] == nullptr) continue;
    add_parameter(addresses.locate(pointers_[i], 0, kernel.describe_parameter(i)),
                  !kernel.parameters()[i].points_to_const);
  }
  spread_out();

  for (size_t i = 0; i < pointers_.size(); ++i) {
    if (pointers_[i] == nullptr) continue;
    auto region = std::ranges::find_if(regions_, [&](const Region& r) {
      return r.home.begin <= pointers_[i] && pointers_[i] < r.home.end;
    });
    if (region == regions_.end()) {
      region =
          std::ranges::find(regions_, pointers_[i], [](const Region& r) { return r.home.end; });
    }
    const size_t offset = pointers_[i] - region->home.begin;
    region->names.push_back({.text = kernel.describe_parameter(i), .offset = offset});
    pointers_[i] = region->begin + offset;
  }
  std::erase_if(regions_, [](const Region& region) { return region.names.empty(); });

  for (const HostKernel::SharedArray& array : kernel.shared_arrays()) {
    regions_.push_back({.begin = kernel.shared_anchor() + array.offset,
                        .size = array.size,
                        .written = &shared_written_.emplace_back(array.size),
                        .writable = true,
                        .shared = true,
                        .races = RaceDetector(array.size),
                        .names = {{.text = "shared array " + array.name}}});
  }
}

// Parameters that alias must share a region, or they would stop aliasing when it is copied.
void LaunchMemory::add_parameter(const Extent& extent, bool writable) {
  Region merged{.writable = writable, .home = extent};
  std::erase_if(regions_, [&](const Region& region) {
    if (!overlap(region.home, extent)) return false;
    merged.home.begin = std::min(merged.home.begin, region.home.begin);
    merged.home.end = std::max(merged.home.end, region.home.end);
    merged.writable |= region.writable;
    return true;
  });
  merged.begin = merged.home.begin;
  merged.size = merged.home.size();
  merged.races = RaceDetector(merged.size);
  if (extent.allocation != nullptr) merged.written = &extent.allocation->written;
  regions_.push_back(std::move(merged));
}

void LaunchMemory::spread_out() {
  const auto largest = std::ranges::max_element(regions_, {}, &Region::size);
  size_t slot = 0;
  for (Region& region : regions_) {
    // One region can stay at home, once the others have left.
    if (&region == &*largest || region.size > kLargestCopy) continue;
    region.begin = copies().slot(slot++).data() + uintptr_t(region.home.begin) % kPageSize;
    std::memcpy(region.begin, region.home.begin, region.size);
  }
}

std::string LaunchMemory::describe(const void* address) const {
  const auto nearest = std::ranges::min_element(
      regions_, {}, [&](const Region& region) { return distance(region, address); });
  if (nearest == regions_.end() || distance(*nearest, address) > uintptr_t(address)) {
    return fmt::format("address {}", address);
  }
  return nearest->describe(address);
}

void LaunchMemory::begin_block() {
  for (Region& region : regions_) {
    if (!region.shared) continue;
    region.written->mark(0, region.size, false);
    region.races.forget();
  }
}

void LaunchMemory::commit(const std::shared_ptr<StreamState>& stream) {
  for (const Region& region : regions_) {
    if (!region.shared && region.begin != region.home.begin && (region.accesses & ~kRead) != 0) {
      std::memcpy(region.home.begin, region.begin, region.size);
    }
  }
  for (const Region& region : regions_) {
    if (region.home.allocation == nullptr) continue;
    region.home.allocation->pending.add(stream, region.accesses, region.names.front().text);
  }
}

}  // namespace stoker::client::simulator
