// The entry points for errors, devices, contexts and streams.

#include <cuda.h>

#include <algorithm>
#include <array>
#include <utility>

#include "client/driver/simulator_api.h"
#include "client/simulator/machine.h"
#include "client/simulator/settings.h"

namespace stoker::client::simulator {
namespace {

#define STOKER_NAMED(code) std::pair<CUresult, const char*>(code, #code)
constexpr std::array kResults = {
    STOKER_NAMED(CUDA_SUCCESS),
    STOKER_NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
    STOKER_NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
    STOKER_NAMED(CUDA_ERROR_ILLEGAL_INSTRUCTION),
    STOKER_NAMED(CUDA_ERROR_ILLEGAL_STATE),
    STOKER_NAMED(CUDA_ERROR_INVALID_CONTEXT),
    STOKER_NAMED(CUDA_ERROR_INVALID_DEVICE),
    STOKER_NAMED(CUDA_ERROR_INVALID_HANDLE),
    STOKER_NAMED(CUDA_ERROR_INVALID_IMAGE),
    STOKER_NAMED(CUDA_ERROR_INVALID_PTX),
    STOKER_NAMED(CUDA_ERROR_INVALID_SOURCE),
    STOKER_NAMED(CUDA_ERROR_INVALID_VALUE),
    STOKER_NAMED(CUDA_ERROR_JIT_COMPILER_NOT_FOUND),
    STOKER_NAMED(CUDA_ERROR_LAUNCH_FAILED),
    STOKER_NAMED(CUDA_ERROR_MISALIGNED_ADDRESS),
    STOKER_NAMED(CUDA_ERROR_NOT_FOUND),
    STOKER_NAMED(CUDA_ERROR_NOT_SUPPORTED),
    STOKER_NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU),
    STOKER_NAMED(CUDA_ERROR_OPERATING_SYSTEM),
    STOKER_NAMED(CUDA_ERROR_OUT_OF_MEMORY),
    STOKER_NAMED(CUDA_ERROR_SHARED_OBJECT_INIT_FAILED),
    STOKER_NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
    STOKER_NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
    STOKER_NAMED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD),
    STOKER_NAMED(CUDA_ERROR_UNKNOWN),
    STOKER_NAMED(CUDA_ERROR_UNSUPPORTED_PTX_VERSION),
};

}  // namespace

extern "C" {

const char* stoker_sim_last_error() { return last_error(); }

CUresult cuGetErrorName(CUresult error, const char** name) {
  const auto* found = std::ranges::find(kResults, error, &std::pair<CUresult, const char*>::first);
  *name = found != kResults.end() ? found->second : nullptr;
  return *name != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuInit(unsigned) {
  return with_machine([](Machine&) {});
}

CUresult cuDriverGetVersion(int* version) {
  return guarded([&] { *version = posed_driver_version(); });
}

CUresult stoker_sim_find_device(int major, int minor, int index, int* ordinal) {
  return with_machine([&](Machine& m) {
    const artifact::Architecture wanted{.number = 10 * major + minor};
    *ordinal = m.gpu_of(posed_architecture().value_or(wanted), index).ordinal;
  });
}

CUresult cuDeviceGetCount(int* count) {
  return with_machine([&](Machine& m) { *count = m.gpu_count(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return with_machine([&](Machine& m) { *device = m.gpu(ordinal).ordinal; });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return with_machine([&](Machine& m) {
    if (size <= 0) fail(CUDA_ERROR_INVALID_VALUE, "there is no room for the name");
    const std::string text = "Stoker simulator posing as " + m.gpu(device).architecture.name();
    name[text.copy(name, size - 1)] = '\0';
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return with_machine([&](Machine& m) {
    const int number = m.gpu(device).architecture.number;
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
      *value = number / 10;
    } else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) {
      *value = number % 10;
    } else {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no device attribute {}", int{attribute});
    }
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return with_machine([&](Machine& m) {
    ++m.gpu(device).retained;
    *context = reinterpret_cast<CUcontext>(&m.gpu(device));
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return with_machine([&](Machine& m) {
    Gpu& gpu = m.gpu(device);
    if (gpu.retained == 0) fail(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--gpu.retained == 0) m.synchronize(gpu);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return with_machine([&](Machine& m) { m.push_context(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return with_machine([&](Machine& m) {
    CUcontext popped = m.pop_context();
    if (context != nullptr) *context = popped;
  });
}

CUresult cuCtxSynchronize() {
  return with_machine([](Machine& m) { m.synchronize(m.current_gpu()); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return with_machine([&](Machine& m) {
    using enum StreamState::Kind;
    *stream = m.create_stream((flags & CU_STREAM_NON_BLOCKING) != 0 ? kNonBlocking : kBlocking);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return with_machine([&](Machine& m) { m.destroy_stream(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return with_machine([&](Machine& m) {
    m.stream(stream)->refuse_capture("nobody can wait for it");
    m.refuse_capture_by_this_thread("this thread may not wait for a stream");
    m.stream(stream)->synchronize();
  });
}

CUresult stoker_sim_library_stream(CUstream* stream) {
  return with_machine([&](Machine& m) { *stream = m.library_stream(); });
}

CUresult stoker_sim_push_library_stream(CUstream stream) {
  return guarded([&] { Machine::push_library_stream(stream); });
}

CUresult stoker_sim_pop_library_stream() { return guarded(Machine::pop_library_stream); }

}  // extern "C"

}  // namespace stoker::client::simulator
