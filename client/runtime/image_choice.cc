#include "client/runtime/image_choice.h"

#include <fmt/format.h>

#include <tuple>

#include "artifact/error.h"

namespace stoker::client {
namespace {

using artifact::Architecture;

int major_of(int version) { return version / 1000; }

std::string_view first_driver_release(int version) {
  if (major_of(version) == 12) return " (release 525)";
  if (major_of(version) == 13) return " (release 580)";
  return "";
}

// Newer is better, and then narrower: sm_90a, sm_90f, sm_90.
auto merit(Architecture architecture) {
  return std::tuple(architecture.number, architecture.suffix == 'a', architecture.suffix == 'f');
}

}  // namespace

std::string cuda_version_name(int version) {
  return fmt::format("{}.{}", major_of(version), version % 1000 / 10);
}

void require_driver_for(int cuda_version, int driver_version) {
  // Cubins run on any driver of their major version.
  if (major_of(driver_version) >= major_of(cuda_version)) return;
  throw Error(fmt::format(
      "the kernels need a driver for CUDA {}.0 or later{}, but this driver supports CUDA {}.\n"
      "Update the NVIDIA driver.",
      major_of(cuda_version), first_driver_release(cuda_version),
      cuda_version_name(driver_version)));
}

std::optional<Architecture> choose_image(const artifact::Bundle& bundle, Architecture device,
                                         int driver_version) {
  require_driver_for(bundle.cuda_version, driver_version);

  std::optional<Architecture> best;
  for (const Architecture& candidate : bundle.architectures) {
    if (candidate.cubin_runs_on(device) && (!best || merit(candidate) > merit(*best))) {
      best = candidate;
    }
  }
  if (best) return best;

  const std::optional<Architecture>& ptx = bundle.ptx_architecture;
  if (!ptx || !ptx->ptx_runs_on(device)) {
    throw Error(fmt::format(
        "it has cubins for {} and {}, but the device is {}.\nAdd {} to its architectures and "
        "rebuild.",
        to_string(bundle.architectures), ptx ? "PTX for " + ptx->name() : "no PTX", device.name(),
        device.name()));
  }
  if (driver_version < bundle.cuda_version) {
    throw Error(fmt::format(
        "it has no cubin for {}, and its PTX needs a driver for CUDA {} or later, but this driver "
        "supports CUDA {}.\nUpdate the NVIDIA driver, or add {} to its architectures and rebuild.",
        device.name(), cuda_version_name(bundle.cuda_version), cuda_version_name(driver_version),
        device.name()));
  }
  return std::nullopt;
}

}  // namespace stoker::client
