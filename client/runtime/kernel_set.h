#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "artifact/bundle.h"
#include "client/driver/kernel.h"
#include "client/runtime/sizes.h"

namespace stoker::client {

// The kernels that a bundle's plans launch, resident on one device. The bundle must outlive it.
class KernelSet {
 public:
  KernelSet(const artifact::Bundle& bundle, const Device& device, bool simulated);

  const Kernel& operator[](int index) const { return kernels_[index].value(); }

  // Has the simulator build, in parallel, the host code that a call with these sizes will run. Most
  // specialised kernels are never chosen, so building them all at load would take longer. Does
  // nothing on a GPU.
  void prepare_simulation(std::span<const artifact::Step> steps, const Sizes& sizes);

 private:
  const artifact::Bundle& bundle_;
  std::vector<std::optional<Kernel>> kernels_;
  bool simulated_;
  std::mutex mutex_;
  std::vector<bool> prepared_;
};

}  // namespace stoker::client
