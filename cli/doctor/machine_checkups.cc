#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "artifact/error.h"
#include "cli/doctor/checkups.h"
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

// In another process, since a LibTorch that does not fit stops the runner before it starts.
Finding check_libtorch(bool has_gpu) {
  const std::string command = fmt::format("/proc/{}/exe libtorch 2>&1", getpid());
  FILE* const pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): fixed text
  if (!pipe) return {"LibTorch", kBroken, "cannot start a process"};
  std::array<char, 2048> buffer{};
  std::string said(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), pipe));
  said.erase(said.find_last_not_of('\n') + 1);
  if (pclose(pipe) != 0) {
    return {
        "LibTorch", kBroken,
        said + "\nInstall Stoker again, and check that LD_LIBRARY_PATH names no other LibTorch."};
  }
  if (has_gpu && said.ends_with("without CUDA")) {
    return {"LibTorch", kBroken,
            said + ".\nTo use the GPUs, build Stoker against a CUDA build of PyTorch."};
  }
  return {"LibTorch", kOk, said};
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
