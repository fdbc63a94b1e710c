#include "client/simulator/machine.h"

#include <pthread.h>

#include <algorithm>
#include <new>
#include <ranges>
#include <vector>

#include "client/simulator/settings.h"

namespace stoker::client::simulator {
namespace {

constexpr artifact::Architecture kDefaultArchitecture{.number = 80};
constexpr int kMaxGpusOfAKind = 16;

struct ThreadState {
  std::vector<int> contexts;
  std::vector<CUstream> library_streams;
  std::string last_error;
};

// Not `thread_local`: static objects free device memory after the main thread has destroyed those.
ThreadState& this_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* state) { delete static_cast<ThreadState*>(state); });
    return created;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new ThreadState);
  return *static_cast<ThreadState*>(pthread_getspecific(key));
}

bool is_legacy(CUstream handle) { return handle == nullptr || handle == CU_STREAM_LEGACY; }

}  // namespace

Machine::Machine() { gpu_of(posed_architecture().value_or(kDefaultArchitecture), 0); }

Gpu& Machine::gpu(CUdevice ordinal) {
  if (ordinal < 0 || ordinal >= gpu_count()) {
    fail(CUDA_ERROR_INVALID_DEVICE, "there is no simulated GPU {}", ordinal);
  }
  return gpus_[ordinal];
}

Gpu& Machine::gpu_of(artifact::Architecture architecture, int index) {
  if (index < 0 || index >= kMaxGpusOfAKind) {
    fail(CUDA_ERROR_INVALID_DEVICE, "the simulator poses as GPUs 0 to {}, and not as GPU {}",
         kMaxGpusOfAKind - 1, index);
  }
  for (int ordinal = 0;; ++ordinal) {
    if (ordinal == gpu_count()) {
      auto legacy =
          std::make_shared<StreamState>(StreamState::Kind::kLegacy, ordinal,
                                        fmt::format("the default stream of GPU {}", ordinal));
      gpus_.emplace_back(ordinal, architecture, 0, std::move(legacy));
    }
    if (gpus_[ordinal].architecture == architecture && index-- == 0) return gpus_[ordinal];
  }
}

void Machine::synchronize(const Gpu& gpu) {
  gpu.legacy_stream->synchronize();
  for (const auto& [handle, stream] : streams_.all()) {
    if (stream->device != gpu.ordinal) continue;
    stream->refuse_capture("nobody can wait for its GPU");
    stream->synchronize();
  }
}

void Machine::refuse_capture_by_this_thread(std::string_view reason) {
  for (const auto& [handle, stream] : streams_.all()) {
    const std::optional<Capture>& capture = stream->capture;
    if (!capture || capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    if (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
        capture->thread == std::this_thread::get_id()) {
      stream->refuse_capture(reason);
    }
  }
}

void Machine::push_context(CUcontext context) {
  const auto found = std::ranges::find_if(
      gpus_, [&](const Gpu& gpu) { return static_cast<const void*>(&gpu) == context; });
  if (found == gpus_.end() || found->retained == 0) {
    fail(CUDA_ERROR_INVALID_CONTEXT, "the context has been released, or never existed");
  }
  this_thread().contexts.push_back(found->ordinal);
}

CUcontext Machine::pop_context() {
  std::vector<int>& contexts = this_thread().contexts;
  if (contexts.empty()) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  Gpu& popped = gpu(contexts.back());
  contexts.pop_back();
  return reinterpret_cast<CUcontext>(&popped);
}

Gpu& Machine::current_gpu() {
  const std::vector<int>& contexts = this_thread().contexts;
  if (contexts.empty()) fail(CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
  Gpu& current = gpu(contexts.back());
  if (current.retained == 0) {
    fail(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
  }
  return current;
}

std::optional<int> Machine::current_ordinal() {
  const std::vector<int>& contexts = this_thread().contexts;
  return contexts.empty() ? std::nullopt : std::optional(contexts.back());
}

CUstream Machine::create_stream(StreamState::Kind kind) {
  return streams_.add(std::make_shared<StreamState>(kind, current_gpu().ordinal,
                                                    fmt::format("stream {}", ++streams_created_)));
}

const std::shared_ptr<StreamState>& Machine::stream(CUstream handle) {
  const Gpu& current = current_gpu();
  if (is_legacy(handle)) return current.legacy_stream;
  const std::shared_ptr<StreamState>& found = streams_.at(handle);
  if (found->device != current.ordinal) {
    fail(CUDA_ERROR_INVALID_HANDLE, "{} belongs to GPU {}, but the context of GPU {} is current",
         found->name, found->device, current.ordinal);
  }
  return found;
}

const std::shared_ptr<StreamState>& Machine::stream_for_work(CUstream handle) {
  const std::shared_ptr<StreamState>& found = stream(handle);
  if (const auto chosen = chosen_library_stream(); chosen && stream(*chosen) != found) {
    fail(CUDA_ERROR_ILLEGAL_STATE,
         "wrong stream: this work is on {}, but library calls are on {}, and nothing orders them",
         found->name, stream(*chosen)->name);
  }
  if (found->capture && found->capture->invalidated) {
    fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call broke the rules of capture");
  }
  if (found->kind != StreamState::Kind::kLegacy) return found;
  for (const auto& [other_handle, other] : streams_.all()) {
    if (other->device == found->device && other->kind == StreamState::Kind::kBlocking) {
      other->refuse_capture("the default stream would wait for it");
    }
  }
  return found;
}

std::optional<CUstream> Machine::chosen_library_stream() {
  for (CUstream handle : std::views::reverse(this_thread().library_streams)) {
    if (is_legacy(handle) || streams_.at(handle)->device == current_gpu().ordinal) return handle;
  }
  return std::nullopt;
}

CUstream Machine::library_stream() {
  if (const auto chosen = chosen_library_stream()) return *chosen;
  CUstream& shared = current_gpu().shared_library_stream;
  if (shared == nullptr) shared = create_stream(StreamState::Kind::kNonBlocking);
  return shared;
}

void Machine::destroy_stream(CUstream handle) {
  // Later calls cannot wait for this stream alone, so its work is taken as done.
  streams_.at(handle)->synchronize();
  streams_.all().erase(handle);
}

void Machine::push_library_stream(CUstream handle) {
  this_thread().library_streams.push_back(handle);
}

void Machine::pop_library_stream() {
  std::vector<CUstream>& streams = this_thread().library_streams;
  if (streams.empty()) fail(CUDA_ERROR_ILLEGAL_STATE, "no library stream has been set");
  streams.pop_back();
}

Machine& machine() {
  // Never destroyed: tensors that hold simulated memory may outlive any static object.
  static auto* instance = new Machine;
  return *instance;
}

CUresult record_failure() noexcept {
  std::string& message = this_thread().last_error;
  try {
    throw;
  } catch (const Fault& fault) {
    message = fault.what();
    return fault.code();
  } catch (const std::bad_alloc&) {
    message = "the host is out of memory";
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    message = error.what();
    return CUDA_ERROR_UNKNOWN;
  }
}

const char* last_error() { return this_thread().last_error.c_str(); }

}  // namespace stoker::client::simulator
