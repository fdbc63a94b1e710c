#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

#include "client/driver/simulator_api.h"

// cuda.h renames many of these (cuEventDestroy is cuEventDestroy_v2). The members and the symbols
// that fill them are both spelled through its macros, so they cannot disagree with its prototypes.
#define STOKER_DRIVER_FUNCTIONS(X) \
  X(cuGetErrorName)                \
  X(cuGetErrorString)              \
  X(cuInit)                        \
  X(cuDriverGetVersion)            \
  X(cuDeviceGetCount)              \
  X(cuDeviceGet)                   \
  X(cuDeviceGetName)               \
  X(cuDeviceGetAttribute)          \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuDevicePrimaryCtxRelease)     \
  X(cuCtxPushCurrent)              \
  X(cuCtxPopCurrent)               \
  X(cuCtxSynchronize)              \
  X(cuStreamCreate)                \
  X(cuStreamDestroy)               \
  X(cuStreamSynchronize)           \
  X(cuStreamWaitEvent)             \
  X(cuStreamBeginCapture)          \
  X(cuStreamEndCapture)            \
  X(cuStreamIsCapturing)           \
  X(cuEventCreate)                 \
  X(cuEventDestroy)                \
  X(cuEventRecord)                 \
  X(cuGraphInstantiate)            \
  X(cuGraphDestroy)                \
  X(cuGraphExecDestroy)            \
  X(cuGraphLaunch)                 \
  X(cuLaunchHostFunc)              \
  X(cuLibraryLoadData)             \
  X(cuLibraryUnload)               \
  X(cuLibraryGetKernel)            \
  X(cuKernelGetFunction)           \
  X(cuFuncLoad)                    \
  X(cuFuncGetParamInfo)            \
  X(cuLaunchKernel)

#define STOKER_SIMULATOR_FUNCTIONS(X) \
  X(stoker_sim_last_error)            \
  X(stoker_sim_find_device)           \
  X(stoker_sim_add_source)            \
  X(stoker_sim_prepare)               \
  X(stoker_sim_allocate)              \
  X(stoker_sim_free)                  \
  X(stoker_sim_claim)                 \
  X(stoker_sim_release)               \
  X(stoker_sim_device_of)             \
  X(stoker_sim_register)              \
  X(stoker_sim_unregister)            \
  X(stoker_sim_find_unwritten)        \
  X(stoker_sim_mark_written)          \
  X(stoker_sim_mark_unwritten)        \
  X(stoker_sim_library_stream)        \
  X(stoker_sim_push_library_stream)   \
  X(stoker_sim_pop_library_stream)

namespace stoker::client {

// The entry points of an open driver. The simulator's own are null in a real one.
struct DriverApi {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declarator.
#define STOKER_DECLARE(function) decltype(&::function) function = nullptr;
  STOKER_DRIVER_FUNCTIONS(STOKER_DECLARE)
  STOKER_SIMULATOR_FUNCTIONS(STOKER_DECLARE)
#undef STOKER_DECLARE

  static DriverApi open_cuda();
  static DriverApi open_simulator(const std::string& path);

  // Throws "cannot <action> <subject>: <why>" unless `result` is success.
  void check(CUresult result, std::string_view action, std::string_view subject = {}) const {
    if (result != CUDA_SUCCESS) fail(result, action, subject);
  }

 private:
  [[noreturn]] void fail(CUresult result, std::string_view action, std::string_view subject) const;
};

}  // namespace stoker::client
