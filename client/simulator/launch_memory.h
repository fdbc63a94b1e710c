#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "client/simulator/access.h"
#include "client/simulator/address_space.h"
#include "client/simulator/host_kernel.h"
#include "client/simulator/race_detector.h"

namespace stoker::client::simulator {

// A buffer that a launch may touch: the memory behind some pointer parameters, or a shared array.
struct Region {
  struct Name {
    std::string text;
    size_t offset = 0;  // Where the parameter points.
  };

  std::byte* begin = nullptr;  // As the kernel sees it.
  size_t size = 0;
  WrittenBytes* written = nullptr;  // Null for registered memory, all of which counts as written.
  bool writable = false;            // Nothing else can race, so large inputs need no shadow.
  bool shared = false;
  AccessSet accesses = 0;
  RaceDetector races{0};
  Extent home;
  std::vector<Name> names;

  // Of several parameters in one buffer, the last that points at or before the address.
  const Name& name_at(const void* address) const;
  // "offset 16 of parameter 0 (out), which has 64 bytes".
  std::string describe(const void* address) const;
};

// The memory of one launch. An address outside its regions is out of bounds, even if it is device
// memory. A hook sees only an address, so to keep an overrun of one parameter from passing as an
// access to its neighbour, the kernel works on copies that lie far apart.
class LaunchMemory {
 public:
  // Throws `Fault` for a parameter that does not point to live device memory.
  LaunchMemory(const HostKernel& kernel, void** parameters, AddressSpace& addresses);

  // The launch's parameters, pointing into the regions.
  void** parameters() { return parameters_.data(); }

  Region* find(const void* address, size_t size) {
    for (Region& region : regions_) {
      const size_t offset = uintptr_t(address) - uintptr_t(region.begin);
      if (offset < region.size && size <= region.size - offset) return &region;
    }
    return nullptr;
  }

  // Describes any address by the nearest region.
  std::string describe(const void* address) const;

  // Each block gets shared memory that nobody has written.
  void begin_block();

  // Copies the results home, and queues the launch's accesses on `stream`.
  void commit(const std::shared_ptr<StreamState>& stream);

 private:
  void add_parameter(const Extent& extent, bool writable);
  void spread_out();

  std::vector<Region> regions_;
  std::deque<WrittenBytes> shared_written_;
  std::vector<std::byte*> pointers_;
  std::vector<void*> parameters_;
};

}  // namespace stoker::client::simulator
