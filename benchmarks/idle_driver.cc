// A driver whose kernels take no time. It stands before the simulator, which answers the other
// calls.

#include <sys/mman.h>

#include <cstdlib>

#include "client/driver/simulator_api.h"

extern "C" {

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return CUDA_SUCCESS;
}

CUresult stoker_sim_prepare(const char* const*, const size_t*, size_t) { return CUDA_SUCCESS; }

// Memory is mapped, as a driver would map it, but neither poisoned nor tracked.
CUresult stoker_sim_allocate(size_t size, void** data) {
  constexpr size_t kPageSize = 4096;
  if (posix_memalign(data, size < kPageSize ? 256 : kPageSize, size) != 0) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (size >= 16 * kPageSize) madvise(*data, size, MADV_POPULATE_WRITE);
  return CUDA_SUCCESS;
}

CUresult stoker_sim_free(void* data) {
  std::free(data);
  return CUDA_SUCCESS;
}

CUresult stoker_sim_claim(void*, size_t) { return CUDA_SUCCESS; }
CUresult stoker_sim_release(void*) { return CUDA_SUCCESS; }
CUresult stoker_sim_mark_written(const void*, size_t) { return CUDA_SUCCESS; }

// Nothing writes memory here, so nothing may be found unwritten.
CUresult stoker_sim_find_unwritten(const void*, size_t size, size_t* offset) {
  *offset = size;
  return CUDA_SUCCESS;
}

}  // extern "C"
