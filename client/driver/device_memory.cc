#include "client/driver/device_memory.h"

#include <bit>

#include "artifact/error.h"
#include "client/driver/driver_api.h"

namespace stoker::client {
namespace {

CUdeviceptr address_of(void* data) { return std::bit_cast<CUdeviceptr>(data); }

}  // namespace

DeviceMemory::DeviceMemory(const Device& device, size_t size) : device_(device), size_(size) {
  const DriverApi& api = device.driver().api();
  const ContextScope scope(device);
  CUdeviceptr address = 0;
  api.check(api.cuMemAlloc(&address, size), "allocate device memory");
  data_.reset(std::bit_cast<void*>(address), [device, address](void*) {
    device.release([address](const DriverApi& driver) { driver.cuMemFree(address); });
  });
}

void DeviceMemory::fill(unsigned char value, StreamHandle stream) const {
  const DriverApi& api = device_.driver().api();
  const ContextScope scope(device_);
  api.check(api.cuMemsetD8Async(address_of(data()), value, size_, stream), "fill device memory");
}

void DeviceMemory::write(std::span<const std::byte> source, StreamHandle stream) const {
  ensure(source.size() <= size_, "a copy is larger than its device memory");
  const DriverApi& api = device_.driver().api();
  const ContextScope scope(device_);
  api.check(api.cuMemcpyHtoDAsync(address_of(data()), source.data(), source.size(), stream),
            "copy to the device");
  synchronize(device_, stream);
}

void DeviceMemory::read(std::span<std::byte> destination, StreamHandle stream) const {
  ensure(destination.size() <= size_, "a copy is larger than its device memory");
  const DriverApi& api = device_.driver().api();
  const ContextScope scope(device_);
  api.check(
      api.cuMemcpyDtoHAsync(destination.data(), address_of(data()), destination.size(), stream),
      "copy from the device");
  synchronize(device_, stream);
}

}  // namespace stoker::client
