#include "cli/inspect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "artifact/bundle.h"
#include "artifact/error.h"
#include "artifact/file.h"
#include "artifact/store/settings_text.h"
#include "cli/example_shape.h"
#include "cli/json_report.h"
#include "cli/kernel_uses.h"
#include "cli/page/page.h"
#include "cli/plan_summary.h"
#include "client/release/open_model.h"

namespace stoker::cli {
namespace {

using artifact::Bundle;

struct InspectArguments {
  std::filesystem::path bundle;
  bool source = false;
  std::filesystem::path extract;
  std::string shape;
  bool html = false;
  bool json = false;
};

void print_calls(std::string_view title, const std::map<std::string, int>& calls) {
  if (!calls.empty()) fmt::print("\n  {}\n", title);
  for (const auto& [op, count] : calls) fmt::print("    {} x {}\n", count, op);
}

void print_traffic(std::string_view lead, std::span<const artifact::Launch* const> launches,
                   std::span<const int64_t> sizes) {
  if (const auto traffic = traffic_of(launches, sizes); traffic && traffic->bytes_moved > 0) {
    fmt::print("{} {}, and the least possible is {}\n", lead,
               artifact::format_size(traffic->bytes_moved),
               artifact::format_size(traffic->least_bytes));
  }
}

void print_kernel(const artifact::Kernel& kernel, const KernelUse& use,
                  std::span<const int64_t> sizes) {
  fmt::print("    {}: {}, {} threads a block\n", kernel.name,
             counted(use.launches.size(), "launch"), use.threads);
  for (const std::string& guard : use.guards) fmt::print("      when {}\n", guard);
  print_traffic("      moves", use.launches, sizes);
  for (const auto& [architecture, needs] : resources_of(kernel)) {
    fmt::print("      {}: {}, {}, {} of shared memory{}\n", architecture.name(),
               counted(needs.registers, "register"), counted(needs.spills, "spill"),
               counted(needs.shared_bytes, "byte"),
               needs.stack_bytes > 0 ? fmt::format(", {} of stack", needs.stack_bytes) : "");
  }
  size_t width = 0;
  for (const artifact::Origin& origin : use.origins) width = std::max(width, origin.op.size());
  for (const auto& [op, location] : use.origins) {
    fmt::print("      {}\n",
               location.empty() ? op : fmt::format("{:<{}}  {}", op, width, location));
  }
}

void print_steps(const Bundle& bundle, const artifact::Variant& variant, Phase phase,
                 std::span<const int64_t> sizes) {
  const PlanSummary summary = summarize(variant, phase);
  const std::string when = phase == Phase::kSetup ? ", once at load" : "";
  if (!summary.kernel_launches.empty()) fmt::print("\n  Kernels{}\n", when);
  const std::vector<KernelUse> uses = kernel_uses(bundle, variant, phase);
  for (size_t number = 0; number < uses.size(); ++number) {
    if (!uses[number].launches.empty()) print_kernel(bundle.kernels[number], uses[number], sizes);
  }
  print_calls("Library calls" + when, summary.library_calls);
  print_calls("Fallbacks" + when, summary.fallbacks);
}

void print_variant(const Bundle& bundle, size_t index, const NamedSizes& asked) {
  const artifact::Variant& variant = bundle.variants[index];
  fmt::print("\n{}\n", variant_title(bundle, index));
  const PlanSummary summary = summarize(variant);
  fmt::print("  {}, compiled into {}\n", counted(variant.origins.size(), "node"),
             describe(summary));
  if (variant.plan.setup_steps > 0) {
    fmt::print("  after {}, once at load\n", describe(summarize(variant, Phase::kSetup)));
  }

  const std::vector<int64_t> sizes = example_sizes(variant.signature, asked);
  print_traffic(fmt::format("  {}a call's kernels move", at_sizes(variant.signature, sizes)),
                summary.kernel_launches, sizes);

  fmt::print("\n  Guards\n    {}\n", fmt::join(describe_guards(variant.signature), "\n    "));
  print_steps(bundle, variant, Phase::kCall, sizes);
  print_steps(bundle, variant, Phase::kSetup, sizes);
}

// The prelude is shown once.
void print_sources(const Bundle& bundle) {
  std::string_view shown;
  for (const artifact::Kernel& kernel : bundle.kernels) {
    const std::string_view source = kernel.source;
    const std::string_view prelude = prelude_of(kernel);
    if (prelude != shown) fmt::print("\n{}", shown = prelude);
    fmt::print("\n{}", source.substr(prelude.size()));
  }
}

void print_report(const Bundle& bundle, const InspectArguments& arguments,
                  const NamedSizes& shape) {
  fmt::print("{}{}\n", arguments.bundle.filename().string(),
             bundle.target.empty() ? "" : ", from " + bundle.target);
  fmt::print("  {}\n", describe_kernels(bundle));
  const artifact::Signature& signature = general_variant(bundle).signature;
  fmt::print("  takes {}, and holds {}\n", counted(signature.weights.size(), "weight"),
             counted(signature.constants.size(), "constant"));
  for (size_t index = 0; index < bundle.variants.size(); ++index) {
    print_variant(bundle, index, shape);
  }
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

void inspect(const InspectArguments& arguments) {
  if (arguments.html && arguments.json) throw UsageError("give --html or --json, not both.");
  const Bundle bundle = client::open_model(arguments.bundle, "", /*wants_weights=*/false).bundle;
  const NamedSizes shape = parse_shape(arguments.shape, bundle);
  if (!arguments.extract.empty()) extract(bundle, arguments.extract);
  if (arguments.json) {
    fmt::print("{}\n", json_report(bundle, shape, arguments.source));
  } else if (arguments.html) {
    fmt::print("{}", bundle_page(bundle, arguments.bundle.filename().string(), shape));
  } else {
    print_report(bundle, arguments, shape);
  }
}

}  // namespace

void add_inspect_command(const Command& root) {
  const Command command = root.add("inspect", "Show a bundle's guards, kernels and calls",
                                   "stoker inspect encoder.stk --html > encoder.html");
  InspectArguments& arguments = command.runs(inspect);
  command
      .option("bundle", "M.stk", &arguments.bundle,
              "The compiled model, or stoker://NAME:TAG/MODEL")
      .required();
  command.flag("--source", &arguments.source, "Show each kernel's CUDA source too");
  command.option("--extract", "DIR", &arguments.extract,
                 "Write the sources, cubins and PTX into a folder");
  command.option("--shape", "NAME=SIZE,...", &arguments.shape, "The sizes at which to count bytes");
  command.flag("--html", &arguments.html, "Print one web page, with the graph coloured by kernel");
  command.json_flag(&arguments.json);
}

}  // namespace stoker::cli
