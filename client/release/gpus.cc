#include "client/release/gpus.h"

#include <algorithm>
#include <array>
#include <climits>
#include <set>

#include "client/driver/driver_api.h"
#include "client/driver/simulator.h"
#include "client/runtime/image_choice.h"

namespace stoker::client {
namespace {

using artifact::Architecture;

// Not through `Device`, whose context takes a second and hundreds of megabytes on each GPU.
Gpu describe(const Driver& driver, int ordinal) {
  const DriverApi& api = driver.api();
  CUdevice device = 0;
  api.check(api.cuDeviceGet(&device, ordinal), "open the GPU");
  const auto read = [&](CUdevice_attribute attribute) {
    int value = 0;
    api.check(api.cuDeviceGetAttribute(&value, attribute, device), "read the GPU's capability");
    return value;
  };
  std::array<char, 256> name{};
  api.check(api.cuDeviceGetName(name.data(), name.size() - 1, device), "read the GPU's name");
  return {.architecture = {.number = 10 * read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                     read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
          .driver_version = driver.version(),
          .name = name.data(),
          .ordinal = ordinal};
}

NodeGpus real_gpus() try {
  NodeGpus node;
  const Driver& driver = Driver::cuda();
  for (int i = 0; i < driver.device_count(); ++i) node.gpus.push_back(describe(driver, i));
  if (node.gpus.empty()) node.no_driver = "the driver sees no GPU.";
  return node;
} catch (const Error& error) {
  const std::string_view reason = error.what();
  return {.no_driver = std::string(reason.substr(0, reason.find('\n')))};
}

NodeGpus simulated_gpus(const std::vector<Architecture>& architectures) {
  NodeGpus node;
  for (const Architecture wanted : architectures) {
    const int ordinal = simulator::device({wanted.number / 10, wanted.number % 10}).ordinal();
    if (std::ranges::count(node.gpus, ordinal, &Gpu::ordinal) > 0) continue;
    node.gpus.emplace_back(describe(Driver::simulator(), ordinal)).is_simulated = true;
  }
  return node;
}

// As much of the bundle as the runtime's choice looks at.
artifact::Bundle outline_of(const artifact::ReleaseModel& model) {
  return {.cuda_version = model.cuda_version,
          .architectures = model.architectures(),
          .ptx_architecture = model.ptx_architecture};
}

// Empty if it runs.
std::string refusal_of(const artifact::Bundle& outline, Architecture device, int driver_version) {
  try {
    choose_image(outline, device, driver_version == 0 ? INT_MAX : driver_version);
    return "";
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    return std::string(reason.substr(0, reason.find('\n')));
  }
}

}  // namespace

NodeGpus find_gpus(std::string_view device, const std::vector<Architecture>& architectures) {
  if (device != "cuda" && device != "sim") {
    throw UsageError("\"" + std::string(device) + "\" is not a device. Use cuda or sim.");
  }
  const NodeGpus node =
      device == "cuda"
          ? real_gpus()
          : simulated_gpus(architectures.empty() ? std::vector{Architecture{90}} : architectures);
  if (architectures.empty()) return node;
  NodeGpus named{.no_driver = node.no_driver};
  std::set<int> numbers;  // A GPU has no suffix.
  for (const Architecture architecture : architectures) numbers.insert(architecture.number);
  for (const int number : numbers) {
    const size_t before = named.gpus.size();
    std::ranges::copy_if(node.gpus, std::back_inserter(named.gpus),
                         [&](const Gpu& gpu) { return gpu.architecture.number == number; });
    if (named.gpus.size() == before) named.gpus.push_back({.architecture = {number}});
  }
  return named;
}

artifact::Image image_for(const artifact::ReleaseModel& model, const Gpu& gpu) {
  // With no kernel it runs anywhere, and every image is empty.
  if (model.kernels == 0) return model.images.rbegin()->first;
  return choose_image(outline_of(model), gpu.architecture,
                      gpu.driver_version == 0 ? INT_MAX : gpu.driver_version);
}

std::optional<Unservable> why_unservable(const artifact::Release& release, const Gpu& gpu) {
  for (const auto& [name, model] : release.models) {
    artifact::Bundle outline = outline_of(model);
    const std::string reason = refusal_of(outline, gpu.architecture, gpu.driver_version);
    if (model.kernels == 0 || reason.empty()) continue;
    const bool needs_only_driver = refusal_of(outline, gpu.architecture, 0).empty();
    Unservable result{needs_only_driver ? Failure::kOldDriver : Failure::kUnsupportedGpu,
                      name + ": " + reason};
    outline.architectures.push_back(gpu.architecture);
    const bool needs_only_cubins =
        refusal_of(outline, gpu.architecture, gpu.driver_version).empty();
    if (needs_only_cubins || !needs_only_driver) {
      result.arch_to_add = gpu.architecture;
      result.message += " Add \"" + gpu.architecture.name() + "\" to its archs";
      result.message += needs_only_driver   ? ", or update the NVIDIA driver."
                        : needs_only_cubins ? "."
                                            : ", and update the NVIDIA driver.";
    } else {
      result.message += " Update the NVIDIA driver.";
    }
    return result;
  }
  return std::nullopt;
}

}  // namespace stoker::client
