#pragma once

#include <cuda.h>

#include <cstddef>

// What libstoker_sim.so exports beside the driver's entry points. simulator.h says what each means.
extern "C" {

// Why this thread's last failed call failed.
const char* stoker_sim_last_error();

CUresult stoker_sim_find_device(int major, int minor, int index, int* ordinal);
CUresult stoker_sim_add_source(const char* image, size_t image_size, const char* source,
                               size_t source_size);
CUresult stoker_sim_prepare(const char* const* sources, const size_t* sizes, size_t count);

CUresult stoker_sim_allocate(size_t size, void** data);
CUresult stoker_sim_free(void* data);
CUresult stoker_sim_claim(void* data, size_t size);
CUresult stoker_sim_release(void* data);
// `ordinal` becomes -1 for memory that belongs to no one GPU.
CUresult stoker_sim_device_of(const void* data, int* ordinal);
CUresult stoker_sim_register(const void* data, size_t size);
CUresult stoker_sim_unregister(const void* data, size_t size);

// `offset` becomes `size` if every byte has been written.
CUresult stoker_sim_find_unwritten(const void* data, size_t size, size_t* offset);
CUresult stoker_sim_mark_written(const void* data, size_t size);
CUresult stoker_sim_mark_unwritten(const void* data, size_t size);

CUresult stoker_sim_library_stream(CUstream* stream);
CUresult stoker_sim_push_library_stream(CUstream stream);
CUresult stoker_sim_pop_library_stream();

}  // extern "C"
