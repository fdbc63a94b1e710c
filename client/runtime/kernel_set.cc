#include "client/runtime/kernel_set.h"

#include <fmt/format.h>

#include <map>
#include <string_view>

#include "artifact/error.h"
#include "client/driver/simulator.h"
#include "client/runtime/image_choice.h"

namespace stoker::client {
namespace {

using artifact::KernelChoice;
using artifact::Launch;

std::vector<size_t> parameter_sizes(const KernelChoice& choice) {
  std::vector<size_t> sizes;
  for (const artifact::KernelArgument& argument : choice.arguments) {
    const auto* integer = std::get_if<artifact::IntegerArgument>(&argument);
    sizes.push_back(integer ? integer->size : sizeof(void*));
  }
  return sizes;
}

std::map<int, std::vector<size_t>> launched_kernels(const artifact::Bundle& bundle) {
  std::map<int, std::vector<size_t>> launched;
  for (const artifact::Variant& variant : bundle.variants) {
    for_each_step(variant.plan, [&](const artifact::Step& step) {
      const auto* launch = std::get_if<Launch>(&step);
      if (!launch) return;
      for (const KernelChoice& choice : launch->choices) {
        const std::vector<size_t> sizes = parameter_sizes(choice);
        if (launched.try_emplace(choice.kernel, sizes).first->second != sizes) {
          throw Error(fmt::format("the launches of kernel {} disagree about its parameters",
                                  bundle.kernels[choice.kernel].name));
        }
      }
    });
  }
  return launched;
}

std::string_view image_of(const artifact::Kernel& kernel,
                          const std::optional<artifact::Architecture>& architecture) {
  if (!architecture) return kernel.ptx;
  const auto cubin = kernel.cubins.find(*architecture);
  if (cubin == kernel.cubins.end()) {
    throw Error(fmt::format("kernel {} has no cubin for {}", kernel.name, architecture->name()));
  }
  return cubin->second;
}

}  // namespace

KernelSet::KernelSet(const artifact::Bundle& bundle, const Device& device, bool simulated)
    : bundle_(bundle),
      kernels_(bundle.kernels.size()),
      simulated_(simulated),
      prepared_(bundle.kernels.size()) {
  if (bundle.kernels.empty()) return;
  const auto [major, minor] = device.capability();
  const auto architecture =
      choose_image(bundle, {.number = 10 * major + minor}, device.driver().version());
  for (const auto& [index, sizes] : launched_kernels(bundle)) {
    const artifact::Kernel& kernel = bundle.kernels[index];
    const std::string_view image = image_of(kernel, architecture);
    if (simulated) simulator::add_source(image, kernel.source);
    kernels_[index].emplace(device, image, kernel.name, sizes);
  }
}

void KernelSet::prepare_simulation(std::span<const artifact::Step> steps, const Sizes& sizes) {
  if (!simulated_) return;
  const std::scoped_lock lock(mutex_);
  std::vector<std::string_view> sources;
  for (const artifact::Step& step : steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (!launch) continue;
    for (const KernelChoice& choice : launch->choices) {
      if (!sizes.can_evaluate(choice.guard)) break;
      if (sizes.evaluate(choice.guard) == 0) continue;
      if (!prepared_[choice.kernel]) sources.push_back(bundle_.kernels[choice.kernel].source);
      prepared_[choice.kernel] = true;
      break;
    }
  }
  if (!sources.empty()) simulator::prepare(sources);
}

}  // namespace stoker::client
