#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "client/driver/driver.h"
#include "client/driver/stream.h"

namespace stoker::client {

// Memory straight from the driver, for small things such as error words. Copies share it.
class DeviceMemory {
 public:
  // The contents are undefined.
  DeviceMemory(const Device& device, size_t size);

  // The device address, to pass to a kernel.
  void* data() const { return data_.get(); }
  size_t size() const { return size_; }

  // Queues a memset of the whole allocation.
  void fill(unsigned char value, StreamHandle stream) const;
  // These copy to and from the start of the allocation, in `stream`'s order, and wait for it.
  void write(std::span<const std::byte> source, StreamHandle stream) const;
  void read(std::span<std::byte> destination, StreamHandle stream) const;

 private:
  Device device_;
  size_t size_;
  std::shared_ptr<void> data_;
};

}  // namespace stoker::client
