// A driver whose kernels take no time. It stands before the simulator, which answers the other
// calls.

#include "client/driver/simulator_api.h"

extern "C" {

CUresult cuLaunchKernel(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream, void**, void**) {
  return CUDA_SUCCESS;
}

CUresult stoker_sim_prepare(const char* const*, const size_t*, size_t) { return CUDA_SUCCESS; }

// Nothing writes memory here, so nothing may be found unwritten.
CUresult stoker_sim_find_unwritten(const void*, size_t size, size_t* offset) {
  *offset = size;
  return CUDA_SUCCESS;
}

}  // extern "C"
