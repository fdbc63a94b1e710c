#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace stoker::client::simulator {

// Numbered slots of memory, each with inaccessible address space on both sides. A slot is mapped
// at its first use and kept, so that later launches take no page faults for it.
class GuardedPool {
 public:
  GuardedPool(size_t slot_size, size_t gap) : slot_size_(slot_size), gap_(gap) {}
  GuardedPool(const GuardedPool&) = delete;
  GuardedPool& operator=(const GuardedPool&) = delete;
  ~GuardedPool();

  size_t slot_size() const { return slot_size_; }
  std::span<std::byte> slot(size_t index);

 private:
  size_t slot_size_;
  size_t gap_;
  std::vector<std::byte*> mappings_;
};

}  // namespace stoker::client::simulator
