#include "client/simulator/library.h"

#include <fmt/ranges.h>

#include <ranges>

#include "client/simulator/fault.h"

namespace stoker::client::simulator {
namespace {

void check_parameters(const ImageKernel& image, const HostKernel& host) {
  if (image.parameters.size() != host.parameters().size()) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image has {} parameters, but its source has {}",
         image.parameters.size(), host.parameters().size());
  }
  size_t offset = 0;
  for (size_t i = 0; i < image.parameters.size(); ++i) {
    const StokerSimParameter& declared = host.parameters()[i];
    offset = (offset + declared.alignment - 1) / declared.alignment * declared.alignment;
    if (image.parameters[i].offset != offset || image.parameters[i].size != declared.size) {
      fail(CUDA_ERROR_INVALID_IMAGE,
           "{} has {} bytes at offset {} in the image, but {} bytes at offset {} in its source",
           host.describe_parameter(i), image.parameters[i].size, image.parameters[i].offset,
           declared.size, offset);
    }
    offset += declared.size;
  }
}

void check_size(std::string_view what, StokerSimDim3 size, StokerSimDim3 limit) {
  if (size.x == 0 || size.y == 0 || size.z == 0 || size.x > limit.x || size.y > limit.y ||
      size.z > limit.z) {
    fail(CUDA_ERROR_INVALID_VALUE, "a {} of {} x {} x {} is outside 1..{} x 1..{} x 1..{}", what,
         size.x, size.y, size.z, limit.x, limit.y, limit.z);
  }
}

}  // namespace

const ImageKernel& Library::kernel(std::string_view name) const {
  const auto found = image_.kernels.find(name);
  if (found == image_.kernels.end()) {
    fail(CUDA_ERROR_NOT_FOUND, "the image has no kernel {}, only [{}]", name,
         fmt::join(std::views::keys(image_.kernels), ", "));
  }
  return found->second;
}

const HostKernel& Library::host_kernel(std::string_view name) {
  if (!host_kernel_) host_kernel_.emplace(source_);
  if (host_kernel_->name() != name) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image's source defines {}, not {}", host_kernel_->name(),
         name);
  }
  check_parameters(kernel(name), *host_kernel_);
  return *host_kernel_;
}

void check_launch_limits(const ImageKernel& kernel, StokerSimDim3 grid, StokerSimDim3 block) {
  check_size("grid", grid, {.x = 0x7fffffff, .y = 65535, .z = 65535});
  check_size("block", block, {.x = 1024, .y = 1024, .z = 64});
  const size_t threads = size_t{block.x} * block.y * block.z;
  if (threads > kMaxThreadsPerBlock) {
    fail(CUDA_ERROR_INVALID_VALUE, "a block of {} threads exceeds the limit of {}", threads,
         kMaxThreadsPerBlock);
  }
  if (threads > kernel.max_threads) {
    fail(CUDA_ERROR_INVALID_VALUE, "a block of {} threads exceeds __launch_bounds__({})", threads,
         kernel.max_threads);
  }
}

}  // namespace stoker::client::simulator
