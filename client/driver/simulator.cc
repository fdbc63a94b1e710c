#include "client/driver/simulator.h"

#include <fmt/format.h>

#include <vector>

#include "artifact/error.h"
#include "client/driver/driver_api.h"

namespace stoker::client::simulator {
namespace {

const DriverApi& api() { return Driver::simulator().api(); }

}  // namespace

Device device(ComputeCapability wanted, int index) {
  int ordinal = 0;
  api().check(api().stoker_sim_find_device(wanted.major, wanted.minor, index, &ordinal),
              "simulate a GPU");
  return {Driver::simulator(), ordinal};
}

void add_source(std::string_view image, std::string_view source) {
  api().check(api().stoker_sim_add_source(image.data(), image.size(), source.data(), source.size()),
              "give the simulator a kernel");
}

void prepare(std::span<const std::string_view> sources) {
  std::vector<const char*> texts;
  std::vector<size_t> sizes;
  for (const std::string_view source : sources) {
    texts.push_back(source.data());
    sizes.push_back(source.size());
  }
  api().check(api().stoker_sim_prepare(texts.data(), sizes.data(), sources.size()),
              "prepare kernels for the simulator");
}

std::shared_ptr<void> allocate(size_t size) {
  void* data = nullptr;
  api().check(api().stoker_sim_allocate(size, &data), "allocate simulated memory");
  return {data, api().stoker_sim_free};
}

std::shared_ptr<void> claim(void* data, size_t size) {
  api().check(api().stoker_sim_claim(data, size), "place a buffer");
  return {data, api().stoker_sim_release};
}

bool is_on_another_device(const void* data, const Device& device) {
  int ordinal = -1;
  api().check(api().stoker_sim_device_of(data, &ordinal), "find the GPU of some memory");
  return ordinal >= 0 && ordinal != device.ordinal();
}

std::shared_ptr<void> register_memory(const void* data, size_t size) {
  api().check(api().stoker_sim_register(data, size), "register memory with the simulator");
  return {const_cast<void*>(data), [size](void* held) { api().stoker_sim_unregister(held, size); }};
}

void require_written(const void* data, size_t size, std::string_view what) {
  size_t offset = 0;
  api().check(api().stoker_sim_find_unwritten(data, size, &offset), "check", what);
  if (offset != size) {
    throw Error(
        fmt::format("{} is incomplete: byte {} of its {} was never written", what, offset, size));
  }
}

void mark_written(const void* data, size_t size) {
  api().check(api().stoker_sim_mark_written(data, size), "mark memory as written");
}

void mark_unwritten(const void* data, size_t size) {
  api().check(api().stoker_sim_mark_unwritten(data, size), "mark memory as unwritten");
}

StreamHandle library_stream() {
  StreamHandle stream = nullptr;
  api().check(api().stoker_sim_library_stream(&stream), "find the stream of library calls");
  return stream;
}

LibraryStreamScope::LibraryStreamScope(StreamHandle stream) {
  api().check(api().stoker_sim_push_library_stream(stream), "set the stream of library calls");
}

LibraryStreamScope::~LibraryStreamScope() { api().stoker_sim_pop_library_stream(); }

}  // namespace stoker::client::simulator
