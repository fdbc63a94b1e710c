#include "client/simulator/guarded_pool.h"

#include <sys/mman.h>

#include <new>

namespace stoker::client::simulator {

GuardedPool::~GuardedPool() {
  for (std::byte* mapping : mappings_) munmap(mapping, slot_size_ + 2 * gap_);
}

std::span<std::byte> GuardedPool::slot(size_t index) {
  while (mappings_.size() <= index) {
    const size_t size = slot_size_ + 2 * gap_;
    void* mapped =
        mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    auto* mapping = static_cast<std::byte*>(mapped);
    if (mprotect(mapping + gap_, slot_size_, PROT_READ | PROT_WRITE) != 0) {
      munmap(mapping, size);
      throw std::bad_alloc();
    }
    mappings_.push_back(mapping);
  }
  return {mappings_[index] + gap_, slot_size_};
}

}  // namespace stoker::client::simulator
