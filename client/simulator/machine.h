#pragma once

#include <cuda.h>

#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "artifact/architecture.h"
#include "artifact/digest.h"
#include "client/simulator/address_space.h"
#include "client/simulator/fault.h"
#include "client/simulator/library.h"
#include "client/simulator/stream_order.h"

namespace stoker::client::simulator {

// A simulated GPU. Its address is the handle of its primary context.
struct Gpu {
  int ordinal;
  artifact::Architecture architecture;
  int retained = 0;
  std::shared_ptr<StreamState> legacy_stream;
  // For threads that have chosen none. It is not the legacy stream, so that work which ignores the
  // library stream is caught.
  CUstream shared_library_stream = nullptr;
};

// The live objects of one kind. Handles are never reused, so a stale one is always caught.
template <class Handle, class Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle add(Object object) {
    // Handles are opaque, and the lowest ones name special streams.
    const auto handle = reinterpret_cast<Handle>(next_ += 16);
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& at(Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the {} has been destroyed, or never existed", kind_);
    }
    return found->second;
  }

  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
  }

  std::map<Handle, Object>& all() { return objects_; }

 private:
  const char* kind_;
  uintptr_t next_ = 0;
  std::map<Handle, Object> objects_;
};

// Everything that the simulated driver knows. Reach it through `with_machine`.
class Machine {
 public:
  // A kernel of a library: as `CUkernel` for any device, and as `CUfunction` for one.
  struct Function {
    std::shared_ptr<Library> library;
    std::string name;
    int device = -1;
  };

  struct Event {
    int device;
    Progress progress{};
  };

  Machine();

  int gpu_count() const { return static_cast<int>(gpus_.size()); }
  Gpu& gpu(CUdevice ordinal);
  // Plugs in such GPUs until there is one with this index among them.
  Gpu& gpu_of(artifact::Architecture architecture, int index);
  void synchronize(const Gpu& gpu);
  // For calls that may wait for the device, which any capture of this thread forbids.
  void refuse_capture_by_this_thread(std::string_view reason);

  // This thread's stack of contexts.
  void push_context(CUcontext context);
  CUcontext pop_context();
  Gpu& current_gpu();
  static std::optional<int> current_ordinal();

  CUstream create_stream(StreamState::Kind kind);
  // Checks that the stream is alive and belongs to the current context.
  const std::shared_ptr<StreamState>& stream(CUstream handle);
  // Also checks that work on it is ordered with this thread's library calls.
  const std::shared_ptr<StreamState>& stream_for_work(CUstream handle);
  void destroy_stream(CUstream handle);
  CUstream library_stream();
  static void push_library_stream(CUstream handle);
  static void pop_library_stream();

  AddressSpace addresses;
  std::map<artifact::Digest, std::string> sources;  // By the digest of the image.
  Handles<CUlibrary, std::shared_ptr<Library>> libraries{"library"};
  Handles<CUkernel, Function> kernels{"kernel"};
  Handles<CUfunction, Function> functions{"function"};
  Handles<CUevent, Event> events{"event"};
  Handles<CUgraph, std::shared_ptr<const CapturedWork>> graphs{"graph"};
  Handles<CUgraphExec, std::shared_ptr<const CapturedWork>> executables{"graph"};

  std::mutex mutex;

 private:
  std::optional<CUstream> chosen_library_stream();

  std::deque<Gpu> gpus_;
  Handles<CUstream, std::shared_ptr<StreamState>> streams_{"stream"};
  int streams_created_ = 0;
};

Machine& machine();

// Returns the code of the exception in flight, and keeps its message for `last_error`.
CUresult record_failure() noexcept;
const char* last_error();

// Runs the body of an entry point, through which no exception may pass.
template <class Body>
CUresult guarded(Body body) noexcept {
  try {
    body();
    return CUDA_SUCCESS;
  } catch (const std::exception&) {
    return record_failure();
  }
}

template <class Body>
CUresult with_machine(Body body) noexcept {
  return guarded([&] {
    const std::scoped_lock lock(machine().mutex);
    body(machine());
  });
}

}  // namespace stoker::client::simulator
