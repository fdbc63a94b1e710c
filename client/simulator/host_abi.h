// What the simulator and a kernel's host code agree on. This text is also pasted in front of every
// kernel, so it includes nothing, and a change to it changes every cache key.
#ifndef STOKER_CLIENT_SIMULATOR_HOST_ABI_H_
#define STOKER_CLIENT_SIMULATOR_HOST_ABI_H_

struct StokerSimDim3 {
  unsigned x, y, z;
};

struct StokerSimPosition {
  StokerSimDim3 thread, block, block_size, grid_size;
};

struct StokerSimParameter {
  unsigned size;
  unsigned alignment;
  bool is_pointer;
  bool points_to_const;
};

struct StokerSimKernel {
  void (*run_thread)(void** parameters);
  const StokerSimParameter* parameters;
  unsigned parameter_count;
};

extern "C" {
void stoker_sim_barrier(int line);
unsigned long long stoker_sim_shuffle(unsigned mask, unsigned long long value, int lane_xor,
                                      int line);
// Checks an atomic access, which the caller then makes.
void stoker_sim_atomic(const void* address, unsigned size);
}

#endif  // STOKER_CLIENT_SIMULATOR_HOST_ABI_H_
