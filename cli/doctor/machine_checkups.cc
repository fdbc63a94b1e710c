#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "artifact/error.h"
#include "artifact/host/places.h"
#include "artifact/host/process.h"
#include "cli/doctor/checkups.h"
#include "cli/libtorch/fitting_tree.h"
#include "client/driver/driver.h"
#include "client/runtime/image_choice.h"
#include "compiler/nvrtc/nvrtc.h"

namespace stoker::cli {
namespace {

using enum Finding::State;

constexpr artifact::Architecture kCommonArchitecture{80};
constexpr const char* kTrialKernel =
    "extern \"C\" __global__ void trial(float* x) { *x = exp(*x); }";

Finding check_nvrtc(std::optional<compiler::Nvrtc>& nvrtc) {
  try {
    nvrtc.emplace().compile(kTrialKernel, kCommonArchitecture);
    return {"NVRTC", kOk, fmt::format("{} compiles, with its builtins", nvrtc->library().string())};
  } catch (const compiler::Nvrtc::NotInstalled& error) {
    return {"NVRTC", kAbsent, fmt::format("{}\nBundles run without it.", error.what())};
  } catch (const Error& error) {
    nvrtc.reset();
    return {"NVRTC", kBroken, error.what()};
  }
}

Finding check_gpu(const client::Driver& driver, int ordinal,
                  std::optional<compiler::Nvrtc>& nvrtc) {
  const std::string subject = fmt::format("GPU {}", ordinal);
  try {
    const client::Device device(driver, ordinal);
    const auto [major, minor] = device.capability();
    const artifact::Architecture architecture{10 * major + minor};
    if (nvrtc) nvrtc->compile(kTrialKernel, architecture);
    return {subject, kOk, fmt::format("{}; build for {}", device.name(), architecture.name())};
  } catch (const UsageError& error) {
    return {subject, kBroken,
            fmt::format("{}\nUse one of those GPUs, or a newer NVRTC.", error.what())};
  } catch (const Error& error) {
    return {
        subject, kBroken,
        fmt::format("{}\nCheck nvidia-smi: the GPU may be full, or reserved for another process.",
                    error.what())};
  }
}

// As against a driver that is there for a GPU, and does not start.
bool means_no_gpu(std::string_view failure) {
  return std::ranges::any_of(
      std::array{"no NVIDIA driver", "CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"},
      [&](const char* sign) { return failure.find(sign) != failure.npos; });
}

Finding check_driver(const client::Driver& driver, std::optional<compiler::Nvrtc>& nvrtc) {
  try {
    if (nvrtc) client::require_driver_for(nvrtc->cuda_version(), driver.version());
    return {"Driver", kOk, "supports CUDA " + client::cuda_version_name(driver.version())};
  } catch (const Error& error) {
    return {"Driver", kBroken, error.what()};
  }
}

Findings check_driver_and_gpus(std::optional<compiler::Nvrtc>& nvrtc) {
  const client::Driver* driver = nullptr;
  try {
    driver = &client::Driver::cuda();
  } catch (const Error& error) {
    return {{"Driver", means_no_gpu(error.what()) ? kAbsent : kBroken,
             fmt::format("{}\nBuilds do not need one.", error.what())}};
  }
  Findings findings{check_driver(*driver, nvrtc)};
  for (int ordinal = 0; ordinal < driver->device_count(); ++ordinal) {
    findings.push_back(check_gpu(*driver, ordinal, nvrtc));
  }
  return findings;
}

Finding check_libtorch(bool has_gpu) try {
  const LibTorch torch = LibTorch::find();
  if (!find_fitting_tree(torch)) {
    return {"LibTorch", kAbsent,
            fmt::format("{} has {}, and no runtime has been built for that.\nThe first use builds "
                        "one, with g++. `stoker build-runtime` does so now.",
                        torch.libraries.string(), torch.version)};
  }
  // In another process, since a LibTorch that does not load stops the runner before it starts.
  auto [loads, said] = artifact::run_program({artifact::own_file(), "libtorch"});
  said.erase(said.find_last_not_of('\n') + 1);
  if (!loads) return {"LibTorch", kBroken, said + "\nInstall PyTorch and Stoker again."};
  if (has_gpu && said.ends_with("without CUDA")) {
    return {
        "LibTorch", kBroken,
        said +
            ".\nTo use the GPUs, install a CUDA build of PyTorch, or name one with STOKER_TORCH."};
  }
  return {"LibTorch", kOk, said};
} catch (const LibTorch::NotInstalled& error) {
  return {"LibTorch", kAbsent, fmt::format("{}\nOnly running a model needs it.", error.what())};
} catch (const Error& error) {
  return {"LibTorch", kBroken, error.what()};
}

}  // namespace

Findings check_machine() {
  std::optional<compiler::Nvrtc> nvrtc;
  Findings findings{check_nvrtc(nvrtc)};
  const Findings devices = check_driver_and_gpus(nvrtc);
  findings.insert(findings.end(), devices.begin(), devices.end());
  findings.push_back(check_libtorch(devices.size() > 1));
  return findings;
}

}  // namespace stoker::cli
