#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/architecture.h"
#include "artifact/release/release.h"
#include "client/release/failure.h"

// A node's GPUs, and which of a release's code they need.
namespace stoker::client {

struct Gpu {
  artifact::Architecture architecture;
  int driver_version = 0;  // 13000 for CUDA 13.0. With 0, it is unknown and taken to be new enough.
  std::string name;
  std::optional<int> ordinal;  // Nothing for one that was only named, as by --arch.
  bool is_simulated = false;
};

struct NodeGpus {
  std::vector<Gpu> gpus;
  std::string no_driver;  // Why the driver could not be asked, if so.
};

// `device` is "cuda", or "sim" for a simulated GPU: $STOKER_SIM_ARCH, or else sm_90. Given
// `architectures`, the result has just those, each as the node's own GPUs where it has such.
// Creates no context on a real GPU. Throws `UsageError`.
NodeGpus find_gpus(std::string_view device,
                   const std::vector<artifact::Architecture>& architectures = {});

// What the runtime would load there. Throws `Error` if nothing runs there.
artifact::Image image_for(const artifact::ReleaseModel& model, const Gpu& gpu);

struct Unservable {
  Failure failure;      // kUnsupportedGpu or kOldDriver.
  std::string message;  // One line, with the model's name and the remedy.
  std::optional<artifact::Architecture> arch_to_add;  // If that is all or part of the remedy.
};

// Nothing if every model of the release runs on that GPU and driver.
std::optional<Unservable> why_unservable(const artifact::Release& release, const Gpu& gpu);

}  // namespace stoker::client
