#include "cli/kernel_uses.h"

#include <fmt/format.h>

#include <algorithm>

#include "artifact/error.h"
#include "artifact/guards.h"

namespace stoker::cli {

std::vector<KernelUse> kernel_uses(const artifact::Bundle& bundle, const artifact::Variant& variant,
                                   Phase phase) {
  std::vector<KernelUse> uses(bundle.kernels.size());
  for (const artifact::Launch* launch : summarize(variant, phase).kernel_launches) {
    for (const artifact::KernelChoice& choice : launch->choices) {
      KernelUse& use = uses[choice.kernel];
      use.launches.push_back(launch);
      use.threads = choice.threads;
      if (choice.guard != 1) use.guards.insert(describe(choice.guard, variant.signature));
      for (const artifact::NodeId node : launch->nodes) {
        const artifact::Origin& origin = variant.origins[node];
        if (std::ranges::count(use.origins, origin) == 0) use.origins.push_back(origin);
      }
    }
  }
  return uses;
}

std::map<artifact::Architecture, client::simulator::ImageKernel> resources_of(
    const artifact::Kernel& kernel) {
  std::map<artifact::Architecture, client::simulator::ImageKernel> resources;
  for (const auto& [architecture, cubin] : kernel.cubins) {
    const auto image = client::simulator::Image::parse(cubin);
    const auto found = image.kernels.find(kernel.name);
    if (found == image.kernels.end()) {
      throw Error(fmt::format("the {} cubin of {} has no such kernel. Rebuild the bundle.",
                              architecture.name(), kernel.name));
    }
    resources[architecture] = found->second;
  }
  return resources;
}

std::string_view prelude_of(const artifact::Kernel& kernel) {
  return std::string_view(kernel.source).substr(0, kernel.source.find("extern \"C\""));
}

std::vector<std::string> describe_guards(const artifact::Signature& signature) {
  std::vector<std::string> lines;
  std::set<artifact::SymbolId> symbols;
  for (const auto& [name, expected] : signature.inputs) {
    if (const auto* type = std::get_if<artifact::TensorType>(&expected)) {
      lines.push_back(fmt::format("{}: {}", name, describe(*type, signature)));
      for (const artifact::Expr& size : type->shape) size.collect_symbols(symbols);
      continue;
    }
    const auto& scalar = std::get<artifact::Argument>(expected);
    const auto* integer = scalar.as<artifact::Expr>();
    if (integer) integer->collect_symbols(symbols);
    lines.push_back(integer && integer->as_symbol() ? name + ": int"
                                                    : name + " == " + describe(scalar, signature));
  }
  for (const artifact::SymbolId id : symbols) {
    const auto& [name, min, max] = signature.symbols[id];
    lines.push_back(max == std::numeric_limits<int64_t>::max()
                        ? fmt::format("{} >= {}", name, min)
                        : fmt::format("{} in {}..{}", name, min, max));
  }
  for (const artifact::Expr& guard : signature.guards) lines.push_back(describe(guard, signature));
  return lines;
}

}  // namespace stoker::cli
