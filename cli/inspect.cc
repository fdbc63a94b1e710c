#include "cli/inspect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifact/bundle.h"
#include "artifact/error.h"
#include "artifact/file.h"
#include "cli/json_report.h"
#include "cli/kernel_uses.h"
#include "cli/plan_summary.h"

namespace stoker::cli {
namespace {

using artifact::Bundle;

void print_calls(std::string_view title, const std::map<std::string, int>& calls) {
  if (!calls.empty()) fmt::print("\n  {}\n", title);
  for (const auto& [op, count] : calls) fmt::print("    {} x {}\n", count, op);
}

void print_kernel(const artifact::Kernel& kernel, const KernelUse& use) {
  fmt::print("    {}: {}, {} threads a block\n", kernel.name, counted(use.launches, "launch"),
             use.threads);
  for (const std::string& guard : use.guards) fmt::print("      when {}\n", guard);
  size_t width = 0;
  for (const artifact::Origin& origin : use.origins) width = std::max(width, origin.op.size());
  for (const auto& [op, location] : use.origins) {
    fmt::print("      {}\n",
               location.empty() ? op : fmt::format("{:<{}}  {}", op, width, location));
  }
}

void print_variant(const Bundle& bundle, size_t index) {
  const artifact::Variant& variant = bundle.variants[index];
  const PlanSummary summary = summarize(variant);
  fmt::print("\nVariant {} of {}{}, graph {:.16}\n", index + 1, bundle.variants.size(),
             variant.specialized ? " (a hot shape)" : "", variant.graph_hash.hex());
  fmt::print("  {} become {}, {} and {}\n", counted(variant.origins.size(), "node"),
             counted(summary.launches, "launch"),
             counted(total(summary.library_calls), "library call"),
             counted(total(summary.fallbacks), "fallback"));
  fmt::print("\n  Guards\n    {}\n", fmt::join(describe_guards(variant.signature), "\n    "));
  if (summary.launches > 0) fmt::print("\n  Kernels\n");
  const std::vector<KernelUse> uses = kernel_uses(bundle, variant);
  for (size_t number = 0; number < uses.size(); ++number) {
    if (uses[number].launches > 0) print_kernel(bundle.kernels[number], uses[number]);
  }
  print_calls("Library calls", summary.library_calls);
  print_calls("Fallbacks", summary.fallbacks);
}

// All kernels start with the same device functions, which are shown once.
void print_sources(const Bundle& bundle) {
  std::string_view shown;
  for (const artifact::Kernel& kernel : bundle.kernels) {
    const std::string_view source = kernel.source;
    const std::string_view prelude = source.substr(0, source.find("extern \"C\""));
    if (prelude != shown) fmt::print("\n{}", shown = prelude);
    fmt::print("\n{}", source.substr(prelude.size()));
  }
}

void print_report(const Bundle& bundle, const InspectArguments& arguments) {
  fmt::print("{}{}\n", arguments.bundle.filename().string(),
             bundle.target.empty() ? "" : ", from " + bundle.target);
  fmt::print("  {} for {}{}, built with CUDA {}.{}\n", counted(bundle.kernels.size(), "kernel"),
             to_string(bundle.architectures),
             bundle.ptx_architecture
                 ? " and as PTX for " + bundle.ptx_architecture->name() + " and later"
                 : "",
             bundle.cuda_version / 1000, bundle.cuda_version % 1000 / 10);
  const artifact::Signature& signature = general_variant(bundle).signature;
  fmt::print("  takes {}, and holds {}\n", counted(signature.weights.size(), "weight"),
             counted(signature.constants.size(), "constant"));
  for (size_t index = 0; index < bundle.variants.size(); ++index) print_variant(bundle, index);
  if (arguments.source) print_sources(bundle);
}

void extract(const Bundle& bundle, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error(fmt::format("cannot create {}: {}", folder.string(), error.message()));
  for (const artifact::Kernel& kernel : bundle.kernels) {
    artifact::write_file(folder / (kernel.name + ".cu"), kernel.source);
    if (bundle.ptx_architecture) artifact::write_file(folder / (kernel.name + ".ptx"), kernel.ptx);
    for (const auto& [architecture, cubin] : kernel.cubins) {
      artifact::write_file(folder / fmt::format("{}.{}.cubin", kernel.name, architecture.name()),
                           cubin);
    }
  }
}

}  // namespace

void inspect(const InspectArguments& arguments) {
  const Bundle bundle = artifact::read_bundle(arguments.bundle);
  if (!arguments.extract.empty()) extract(bundle, arguments.extract);
  if (arguments.json) {
    fmt::print("{}\n", json_report(bundle, arguments.source));
  } else {
    print_report(bundle, arguments);
  }
}

}  // namespace stoker::cli
