// The entry points that load and launch kernels.

#include <cuda.h>

#include <string_view>
#include <vector>

#include "client/driver/simulator_api.h"
#include "client/simulator/elf_file.h"
#include "client/simulator/kernel_node.h"
#include "client/simulator/machine.h"
#include "client/simulator/object_cache.h"
#include "client/simulator/settings.h"

namespace stoker::client::simulator {

extern "C" {

CUresult stoker_sim_add_source(const char* image, size_t image_size, const char* source,
                               size_t source_size) {
  return with_machine([&](Machine& m) {
    // Key it by the bytes that cuLibraryLoadData will see, without reading past a short image.
    std::string padded(image, image_size);
    padded.append(sizeof(Elf64_Ehdr), '\0');
    const std::string_view bytes = slice({image, image_size}, 0, image_bytes(padded.data()).size());
    m.sources[artifact::Digest::of(bytes)].assign(source, source_size);
  });
}

CUresult stoker_sim_prepare(const char* const* sources, const size_t* sizes, size_t count) {
  return guarded([&] {
    std::vector<std::string_view> texts(count);
    for (size_t i = 0; i < count; ++i) texts[i] = {sources[i], sizes[i]};
    prepare_host_objects(texts);
  });
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  return with_machine([&](Machine& m) {
    const std::string_view bytes = image_bytes(code);
    Image image = Image::parse(bytes);
    const auto source = m.sources.find(artifact::Digest::of(bytes));
    if (source == m.sources.end()) {
      fail(CUDA_ERROR_INVALID_SOURCE, "the simulator was not given this image's CUDA source");
    }
    *library = m.libraries.add(std::make_shared<Library>(std::move(image), source->second));
  });
}

CUresult cuLibraryUnload(CUlibrary library) {
  return with_machine([&](Machine& m) {
    const auto belongs = [unloaded = m.libraries.at(library)](const auto& entry) {
      return entry.second.library == unloaded;
    };
    std::erase_if(m.kernels.all(), belongs);
    std::erase_if(m.functions.all(), belongs);
    m.libraries.all().erase(library);
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return with_machine([&](Machine& m) {
    m.libraries.at(library)->kernel(name);
    *kernel = m.kernels.add({.library = m.libraries.at(library), .name = name});
  });
}

CUresult cuKernelGetFunction(CUfunction* handle, CUkernel kernel) {
  return with_machine([&](Machine& m) {
    const Gpu& gpu = m.current_gpu();
    Machine::Function function = m.kernels.at(kernel);
    function.library->image().require_runs_on(gpu.architecture, posed_driver_version());
    function.device = gpu.ordinal;
    *handle = m.functions.add(std::move(function));
  });
}

// Host code waits for the first launch, since most of a bundle's variants never get one.
CUresult cuFuncLoad(CUfunction handle) {
  return with_machine([&](Machine& m) { function_in_context(m, handle); });
}

CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  return with_machine([&](Machine& m) {
    const Machine::Function& function = m.functions.at(handle);
    const auto& parameters = function.library->kernel(function.name).parameters;
    if (index >= parameters.size()) fail(CUDA_ERROR_INVALID_VALUE, "it has no parameter {}", index);
    *offset = parameters[index].offset;
    if (size != nullptr) *size = parameters[index].size;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return with_machine([&](Machine& m) {
    const Machine::Function& function = function_in_context(m, handle);
    const ImageKernel& kernel = function.library->kernel(function.name);
    if (shared_bytes != 0 || extra != nullptr) {
      fail(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no dynamic shared memory and no `extra`");
    }
    KernelNode node{handle, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}};
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      if (parameters == nullptr || parameters[i] == nullptr) {
        fail(CUDA_ERROR_INVALID_VALUE, "parameter {} has no value", i);
      }
      node.parameters.emplace_back(static_cast<char*>(parameters[i]), kernel.parameters[i].size);
    }
    check_launch_limits(kernel, node.grid, node.block);
    const std::shared_ptr<StreamState>& queue = m.stream_for_work(stream);
    if (queue->capture) {
      queue->capture->work.nodes.emplace_back(std::move(node));
    } else {
      run(m, std::move(node), queue);
    }
  });
}

}  // extern "C"

}  // namespace stoker::client::simulator
