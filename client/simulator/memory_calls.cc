// The entry points for memory.

#include <cuda.h>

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

}  // namespace

extern "C" {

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
