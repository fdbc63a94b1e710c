#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "artifact/error.h"
#include "cli/doctor/checkups.h"
#include "client/driver/driver.h"
#include "compiler/nvrtc/nvrtc.h"

namespace stoker::cli {
namespace {

using enum Finding::State;

constexpr artifact::Architecture kCommonArchitecture{80};
constexpr const char* kTrialKernel =
    "extern \"C\" __global__ void trial(float* x) { *x = exp(*x); }";

std::string version_name(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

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
    return {subject, kBroken, error.what()};
  }
}

Findings check_driver_and_gpus(std::optional<compiler::Nvrtc>& nvrtc) {
  const client::Driver* driver = nullptr;
  try {
    driver = &client::Driver::cuda();
  } catch (const Error& error) {
    return {{"Driver", kAbsent, fmt::format("{}\nBuilds do not need one.", error.what())}};
  }
  const int version = driver->version();
  Findings findings{{"Driver", kOk, "supports CUDA " + version_name(version)}};
  if (nvrtc && version / 1000 < nvrtc->cuda_version() / 1000) {
    findings[0].state = kBroken;
    findings[0].detail +=
        fmt::format(", but kernels are built with CUDA {}.\nUpdate the NVIDIA driver.",
                    version_name(nvrtc->cuda_version()));
  }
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
