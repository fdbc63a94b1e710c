#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "client/simulator/stream_order.h"
#include "client/simulator/written_bytes.h"

namespace stoker::client::simulator {

// Memory that the simulator handed out, or a part of it that has been claimed for one buffer.
class Allocation {
 public:
  Allocation(size_t size, std::optional<int> device);
  Allocation(const Allocation& whole, size_t offset, size_t size);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  // Fills a part with NaNs of every floating type, and makes it unwritten.
  void poison(size_t offset, size_t size);

 private:
  struct Delete {
    void operator()(std::byte* data) const;
  };

  std::unique_ptr<std::byte, Delete> owned_;
  std::byte* data_;
  size_t size_;

 public:
  WrittenBytes written;
  PendingWork pending;
  std::optional<int> device;
  bool freed = false;
};

// The device memory around a pointer.
struct Extent {
  std::byte* begin = nullptr;
  std::byte* end = nullptr;
  Allocation* allocation = nullptr;  // Null for registered memory.

  size_t size() const { return end - begin; }
};

// Which addresses are device memory. All simulated devices share it.
class AddressSpace {
 public:
  void* allocate(size_t size, std::optional<int> device);
  void free(void* data);
  // Nothing for memory that any GPU may use, or that is not device memory.
  std::optional<int> device_of(const void* data);

  // A part hides that much of its allocation, whose own bytes there stay unwritten.
  void claim(void* data, size_t size);
  void release(void* data);

  void register_range(const void* data, size_t size);
  void unregister_range(const void* data, size_t size);

  // The memory that holds these bytes. With `size` 0, `data` may also be the end of it. Throws
  // `Fault`, naming `what`, for host memory, freed memory and an overrun.
  Extent locate(const void* data, size_t size, std::string_view what);

 private:
  Allocation* find_allocation(const std::byte* address);
  std::optional<Extent> find_registered(const std::byte* address) const;

  std::map<const std::byte*, Allocation> allocations_;
  std::map<const std::byte*, Allocation> parts_;
  std::multiset<std::pair<std::byte*, std::byte*>> registered_;
  // Freed allocations keep their addresses for a while, so that a stale pointer is recognised.
  std::deque<const std::byte*> quarantine_;
  size_t quarantined_bytes_ = 0;
};

}  // namespace stoker::client::simulator
