#include "client/driver/kernel.h"

#include <elf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "artifact/error.h"
#include "client/driver/driver_api.h"

namespace stoker::client {
namespace {

// The driver takes no length: it believes the ELF header, and would read past a short image.
bool is_truncated_cubin(std::string_view image) {
  if (!image.starts_with(ELFMAG)) return false;
  Elf64_Ehdr header;
  if (image.size() < sizeof header) return true;
  std::memcpy(&header, image.data(), sizeof header);
  const auto overruns = [&](size_t offset, size_t size) {
    return offset > image.size() || size > image.size() - offset;
  };
  return overruns(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)) ||
         overruns(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr));
}

std::vector<size_t> parameter_sizes_of(const DriverApi& api, CUfunction function,
                                       std::string_view name) {
  std::vector<size_t> sizes;
  while (true) {
    size_t offset = 0;
    size_t size = 0;
    const CUresult result = api.cuFuncGetParamInfo(function, sizes.size(), &offset, &size);
    // The driver has no call for the count: an index past the end is an invalid value.
    if (result == CUDA_ERROR_INVALID_VALUE) return sizes;
    api.check(result, "read the parameters of kernel", name);
    sizes.push_back(size);
  }
}

}  // namespace

Kernel::Kernel(const Device& device, std::string_view image, std::string name,
               std::span<const size_t> parameter_sizes)
    : api_(&device.driver().api()), name_(std::move(name)) {
  if (is_truncated_cubin(image)) {
    throw Error(fmt::format("the cubin of kernel {} is truncated. Rebuild the model.", name_));
  }
  const auto check = [&](CUresult result) { api_->check(result, "load kernel", name_); };
  const ContextScope scope(device);
  const std::string terminated(image);
  CUlibrary library = nullptr;
  check(api_->cuLibraryLoadData(&library, terminated.c_str(), nullptr, nullptr, 0, nullptr, nullptr,
                                0));
  library_.reset(library, [device](CUlibrary owned) {
    device.release([owned](const DriverApi& api) { api.cuLibraryUnload(owned); });
  });
  CUkernel kernel = nullptr;
  check(api_->cuLibraryGetKernel(&kernel, library, name_.c_str()));
  check(api_->cuKernelGetFunction(&function_, kernel));
  check(api_->cuFuncLoad(function_));

  const std::vector<size_t> expected = parameter_sizes_of(*api_, function_, name_);
  if (!std::ranges::equal(expected, parameter_sizes)) {
    throw Error(fmt::format(
        "kernel {} takes parameters of [{}] bytes, but would be passed [{}]. Rebuild the model.",
        name_, fmt::join(expected, ", "), fmt::join(parameter_sizes, ", ")));
  }
}

void Kernel::launch(Dim3 grid, Dim3 block, StreamHandle stream, void** parameters) const {
  api_->check(api_->cuLaunchKernel(function_, grid.x, grid.y, grid.z, block.x, block.y, block.z, 0,
                                   stream, parameters, nullptr),
              "run kernel", name_);
}

}  // namespace stoker::client
