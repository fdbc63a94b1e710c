#include "client/simulator/address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <new>

#include "client/simulator/fault.h"

namespace stoker::client::simulator {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kPageSize = 4096;
constexpr size_t kLargeAllocation = 16 * kPageSize;
constexpr size_t kMaxAllocation = size_t{1} << 46;
constexpr size_t kQuarantineBytes = size_t{64} << 20;
constexpr size_t kQuarantineCount = 4096;

std::pair<std::byte*, std::byte*> range_of(const void* data, size_t size) {
  auto* begin = static_cast<std::byte*>(const_cast<void*>(data));
  return {begin, begin + size};
}

// Poison is about to touch every page, and one call maps them faster than a fault for each. Huge
// pages are no better: in a virtual machine the host must often back them first.
std::byte* allocate_bytes(size_t size) {
  const bool is_large = size >= kLargeAllocation;
  void* data = nullptr;
  if (posix_memalign(&data, is_large ? kPageSize : kAlignment, size) != 0) throw std::bad_alloc();
  if (is_large) madvise(data, size, MADV_POPULATE_WRITE);
  return static_cast<std::byte*>(data);
}

}  // namespace

// The spare byte keeps a pointer to the end from being the start of anything else.
Allocation::Allocation(size_t size, std::optional<int> device)
    : owned_(allocate_bytes(size + 1)),
      data_(owned_.get()),
      size_(size),
      written(size),
      device(device) {
  poison(0, size);
}

// Streams must take turns with an allocation, whichever buffers lie in it at the time.
Allocation::Allocation(const Allocation& whole, size_t offset, size_t size)
    : data_(whole.data() + offset),
      size_(size),
      written(size),
      pending(whole.pending),
      device(whole.device) {
  poison(0, size);
}

void Allocation::Delete::operator()(std::byte* data) const { std::free(data); }

void Allocation::poison(size_t offset, size_t size) {
  std::memset(data() + offset, 0xff, size);
  written.mark(offset, size, false);
}

void* AddressSpace::allocate(size_t size, std::optional<int> device) {
  if (size > kMaxAllocation) throw std::bad_alloc();
  Allocation allocation(size, device);
  std::byte* data = allocation.data();
  allocations_.emplace(data, std::move(allocation));
  return data;
}

void AddressSpace::free(void* data) {
  const auto found = allocations_.find(static_cast<std::byte*>(data));
  if (found == allocations_.end() || found->second.freed) {
    fail(CUDA_ERROR_INVALID_VALUE, "{} is not an allocation, or has been freed already", data);
  }
  Allocation& allocation = found->second;
  parts_.erase(parts_.lower_bound(allocation.data()),
               parts_.lower_bound(allocation.data() + allocation.size()));
  if (allocation.size() > kQuarantineBytes) {
    allocations_.erase(found);
    return;
  }
  allocation.freed = true;
  allocation.poison(0, allocation.size());
  quarantine_.push_back(allocation.data());
  quarantined_bytes_ += allocation.size();
  while (quarantined_bytes_ > kQuarantineBytes || quarantine_.size() > kQuarantineCount) {
    quarantined_bytes_ -= allocations_.extract(quarantine_.front()).mapped().size();
    quarantine_.pop_front();
  }
}

std::optional<int> AddressSpace::device_of(const void* data) {
  const Allocation* allocation = find_allocation(static_cast<const std::byte*>(data));
  return allocation != nullptr ? allocation->device : std::nullopt;
}

void AddressSpace::claim(void* data, size_t size) {
  const auto [begin, end] = range_of(data, size);
  const auto after = parts_.lower_bound(end);
  if (after != parts_.begin()) {
    const Allocation& other = std::prev(after)->second;
    if (other.data() + other.size() > begin) {
      fail(CUDA_ERROR_INVALID_VALUE, "its {} bytes overlap a buffer of {} that is still in use",
           size, other.size());
    }
  }
  Allocation* whole = locate(data, size, "the buffer").allocation;
  if (whole == nullptr || size == 0) {
    fail(CUDA_ERROR_INVALID_VALUE, "only some bytes of an allocation can be claimed");
  }
  whole->written.mark(begin - whole->data(), size, false);
  parts_.try_emplace(begin, *whole, begin - whole->data(), size);
}

void AddressSpace::release(void* data) {
  auto part = parts_.extract(static_cast<std::byte*>(data));
  if (!part) fail(CUDA_ERROR_INVALID_VALUE, "{} has not been claimed", data);
  part.mapped().poison(0, part.mapped().size());
}

void AddressSpace::register_range(const void* data, size_t size) {
  registered_.insert(range_of(data, size));
}

void AddressSpace::unregister_range(const void* data, size_t size) {
  const auto found = registered_.find(range_of(data, size));
  if (found == registered_.end()) fail(CUDA_ERROR_INVALID_VALUE, "{} is not registered", data);
  registered_.erase(found);
}

Allocation* AddressSpace::find_allocation(const std::byte* address) {
  if (const auto next = parts_.upper_bound(address); next != parts_.begin()) {
    Allocation& part = std::prev(next)->second;
    if (address < part.data() + part.size()) return &part;
  }
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return address <= allocation.data() + allocation.size() ? &allocation : nullptr;
}

// Views of one tensor overlap, and a pointer does not say which it came from: take them all.
std::optional<Extent> AddressSpace::find_registered(const std::byte* address) const {
  std::optional<Extent> around;
  std::optional<Extent> ending_here;
  for (const auto& [begin, end] : registered_) {
    if (begin > address) break;
    if (end == address) ending_here = {.begin = end, .end = end};
    if (end <= address) continue;
    if (!around) around = {.begin = begin, .end = end};
    around->end = std::max(around->end, end);
  }
  return around ? around : ending_here;
}

Extent AddressSpace::locate(const void* data, size_t size, std::string_view what) {
  const auto* address = static_cast<const std::byte*>(data);
  std::optional<Extent> extent;
  if (Allocation* allocation = find_allocation(address)) {
    if (allocation->freed) fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} points to freed memory", what);
    extent = {allocation->data(), allocation->data() + allocation->size(), allocation};
  } else {
    extent = find_registered(address);
  }
  if (!extent) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS,
         "{} is a host pointer: {} is neither allocated nor registered as device memory", what,
         data);
  }
  if (size > static_cast<size_t>(extent->end - address)) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "{} is out of bounds: {} bytes at offset {} of a buffer of {}",
         what, size, address - extent->begin, extent->size());
  }
  return *extent;
}

}  // namespace stoker::client::simulator
