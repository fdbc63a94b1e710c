// The entry points for memory.

#include <cuda.h>

#include <bit>
#include <cstring>

#include "client/driver/simulator_api.h"
#include "client/simulator/machine.h"

namespace stoker::client::simulator {
namespace {

// Some bytes of device memory. Registered memory has no allocation, and counts as written.
struct Bytes {
  Allocation* allocation = nullptr;
  size_t offset = 0;
  size_t size = 0;

  Bytes(Machine& m, const void* data, size_t count) : size(count) {
    if (size == 0) return;
    const Extent extent = m.addresses.locate(data, size, "the buffer");
    allocation = extent.allocation;
    offset = static_cast<const std::byte*>(data) - extent.begin;
  }

  size_t first_unwritten() const {
    return allocation != nullptr ? allocation->written.first_unwritten(offset, size) - offset
                                 : size;
  }

  void mark_written() const {
    if (allocation != nullptr) allocation->written.mark(offset, size, true);
  }
};

// Checks and records a copy or a memset, and returns the host address to do it at.
void* queue(Machine& m, CUdeviceptr address, size_t size, Access access, CUstream handle) {
  void* data = std::bit_cast<void*>(address);
  const std::shared_ptr<StreamState>& stream = m.stream_for_work(handle);
  stream->refuse_capture("the simulator cannot capture a copy or a memset");
  const Bytes bytes(m, data, size);
  if (bytes.allocation != nullptr) bytes.allocation->pending.add(stream, access, "the buffer");
  if (access == kWrite) bytes.mark_written();
  if (const size_t gap = bytes.first_unwritten(); gap != size) {
    fail(CUDA_ERROR_ILLEGAL_ADDRESS, "byte {} of the {} to copy was never written", gap, size);
  }
  return data;
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return with_machine([&](Machine& m) {
    m.refuse_capture_by_this_thread("this thread may not allocate");
    if (size == 0) fail(CUDA_ERROR_INVALID_VALUE, "the driver does not allocate 0 bytes");
    *address = std::bit_cast<CUdeviceptr>(m.addresses.allocate(size, m.current_gpu().ordinal));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return with_machine([&](Machine& m) {
    m.current_gpu();
    m.refuse_capture_by_this_thread("this thread may not free memory");
    m.addresses.free(std::bit_cast<void*>(address));
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
  return with_machine(
      [&](Machine& m) { std::memset(queue(m, address, size, kWrite, stream), value, size); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr address, const void* source, size_t size, CUstream stream) {
  return with_machine(
      [&](Machine& m) { std::memcpy(queue(m, address, size, kWrite, stream), source, size); });
}

CUresult cuMemcpyDtoHAsync(void* destination, CUdeviceptr address, size_t size, CUstream stream) {
  return with_machine(
      [&](Machine& m) { std::memcpy(destination, queue(m, address, size, kRead, stream), size); });
}

CUresult stoker_sim_allocate(size_t size, void** data) {
  return with_machine(
      [&](Machine& m) { *data = m.addresses.allocate(size, Machine::current_ordinal()); });
}

CUresult stoker_sim_free(void* data) {
  return with_machine([&](Machine& m) { m.addresses.free(data); });
}

CUresult stoker_sim_claim(void* data, size_t size) {
  return with_machine([&](Machine& m) { m.addresses.claim(data, size); });
}

CUresult stoker_sim_release(void* data) {
  return with_machine([&](Machine& m) { m.addresses.release(data); });
}

CUresult stoker_sim_device_of(const void* data, int* ordinal) {
  return with_machine([&](Machine& m) { *ordinal = m.addresses.device_of(data).value_or(-1); });
}

CUresult stoker_sim_register(const void* data, size_t size) {
  return with_machine([&](Machine& m) { m.addresses.register_range(data, size); });
}

CUresult stoker_sim_unregister(const void* data, size_t size) {
  return with_machine([&](Machine& m) { m.addresses.unregister_range(data, size); });
}

CUresult stoker_sim_find_unwritten(const void* data, size_t size, size_t* offset) {
  return with_machine([&](Machine& m) { *offset = Bytes(m, data, size).first_unwritten(); });
}

CUresult stoker_sim_mark_written(const void* data, size_t size) {
  return with_machine([&](Machine& m) { Bytes(m, data, size).mark_written(); });
}

CUresult stoker_sim_mark_unwritten(const void* data, size_t size) {
  return with_machine([&](Machine& m) {
    if (size == 0) return;
    const Bytes bytes(m, data, size);
    if (bytes.allocation == nullptr) {
      fail(CUDA_ERROR_INVALID_VALUE, "registered memory always counts as written");
    }
    bytes.allocation->poison(bytes.offset, size);
  });
}

}  // extern "C"

}  // namespace stoker::client::simulator
