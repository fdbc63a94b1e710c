#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "client/simulator/host_abi.h"
#include "client/simulator/host_kernel.h"
#include "client/simulator/image.h"

namespace stoker::client::simulator {

// A loaded image, and the source that runs in its place.
class Library {
 public:
  Library(Image image, std::string source) : image_(std::move(image)), source_(std::move(source)) {}

  const Image& image() const { return image_; }

  // Throws `Fault` if the image has no such kernel.
  const ImageKernel& kernel(std::string_view name) const;

  // Built at the first call, and checked against the image's name and parameters.
  const HostKernel& host_kernel(std::string_view name);

 private:
  Image image_;
  std::string source_;
  std::optional<HostKernel> host_kernel_;
};

// Throws `Fault` for a grid or a block that a GPU would refuse.
void check_launch_limits(const ImageKernel& kernel, StokerSimDim3 grid, StokerSimDim3 block);

}  // namespace stoker::client::simulator
