#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "client/driver/driver.h"
#include "client/driver/stream.h"

// What the simulator needs to be told, beyond the driver's calls. Its device addresses are host
// addresses, so ATen's CPU operators can stand in for cuBLAS and cuDNN on the same memory.
// Memory may be used and released on any thread, with or without a context.
namespace stoker::client::simulator {

// A simulated GPU of the wanted capability, unless $STOKER_SIM_ARCH names another. Each `index`
// gives another GPU of that kind.
Device device(ComputeCapability wanted, int index = 0);

// Says which CUDA source a cubin or PTX image was made from. Call it before constructing the
// image's `Kernel`. It compiles nothing: host code is built by `prepare` or by the first launch.
void add_source(std::string_view image, std::string_view source);

// Builds the host code of these CUDA sources in parallel, or finds it in the cache.
void prepare(std::span<const std::string_view> sources);

// Device memory for kernels to write, aligned to 256 bytes. It starts poisoned and unwritten.
// It belongs to the GPU whose context is current, and to all if none is. `size` may be 0.
std::shared_ptr<void> allocate(size_t size);

// Makes part of an allocation a buffer of its own, with its own bounds, until the result is
// destroyed. It starts and ends poisoned and unwritten. Throws `Error` if it overlaps another part.
[[nodiscard]] std::shared_ptr<void> claim(void* data, size_t size);

// Whether this is memory of a GPU other than `device`.
bool is_on_another_device(const void* data, const Device& device);

// Makes host memory count as written device memory until the result is destroyed. Ranges may be
// empty, may overlap and may repeat. One that lies in memory from `allocate` changes nothing.
[[nodiscard]] std::shared_ptr<void> register_memory(const void* data, size_t size);

// Throws `Error`, naming `what` and the offset, if any of these bytes has never been written. For
// results, and for whatever a library call is about to read. Registered memory always passes.
void require_written(const void* data, size_t size, std::string_view what);

// Records that the host, in place of a library call, wrote these bytes.
void mark_written(const void* data, size_t size);

// Poisons part of an allocation and makes it unwritten again, for a buffer that is reused.
void mark_unwritten(const void* data, size_t size);

// What PyTorch calls the current stream, for the GPU whose context is current: that of this
// thread's innermost `LibraryStreamScope` on the GPU, or else one that all threads share.
StreamHandle library_stream();

// Declares that this thread's library calls are ordered on `stream`. While it lives, a launch
// on any other stream is a fault, since a GPU would not order it with those calls.
class LibraryStreamScope {
 public:
  explicit LibraryStreamScope(StreamHandle stream);
  LibraryStreamScope(const LibraryStreamScope&) = delete;
  LibraryStreamScope& operator=(const LibraryStreamScope&) = delete;
  ~LibraryStreamScope();
};

}  // namespace stoker::client::simulator
