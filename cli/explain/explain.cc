// `stoker explain A B`.

#include "cli/explain/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/explain/difference.h"
#include "cli/explain/variant_differences.h"
#include "cli/kernel_uses.h"
#include "cli/plan_summary.h"
#include "client/release/open_model.h"

namespace stoker::cli {
namespace {

using artifact::Bundle;
using artifact::Variant;

struct ExplainArguments {
  std::filesystem::path before;
  std::filesystem::path after;
  bool json = false;
};

// Of the later bundle's, over all its architectures.
struct KernelCounts {
  size_t all = 0;
  size_t reused = 0;
  size_t compiled_differently = 0;  // from the same source
};

KernelCounts count_kernels(const Bundle& before, const Bundle& after) {
  std::map<std::string_view, const artifact::Kernel*> by_source;
  for (const artifact::Kernel& kernel : before.kernels) by_source[kernel.source] = &kernel;
  KernelCounts counts;
  for (const artifact::Kernel& kernel : after.kernels) {
    counts.all += kernel.cubins.size();
    const artifact::Kernel* const twin = by_source[kernel.source];
    for (const auto& [architecture, cubin] : kernel.cubins) {
      if (!twin || !twin->cubins.contains(architecture)) continue;
      ++(twin->cubins.at(architecture) == cubin ? counts.reused : counts.compiled_differently);
    }
  }
  return counts;
}

void compare_hot_shapes(const Bundle& before, const Bundle& after, Differences& differences) {
  const auto flags_of = [](const Bundle& bundle) {
    std::set<std::string> flags;
    for (const Variant& variant : bundle.variants) {
      if (variant.specialized) flags.insert(hot_shape_flag(variant));
    }
    return flags;
  };
  std::set<std::string> removed = flags_of(before);
  for (const std::string& flag : flags_of(after)) {
    if (removed.erase(flag) == 0) add(differences, {"option", "", change("", flag)});
  }
  for (const std::string& flag : removed) add(differences, {"option", "", change(flag, "")});
}

std::vector<const Variant*> general_variants(const Bundle& bundle) {
  std::vector<const Variant*> variants;
  for (const Variant& variant : bundle.variants) {
    if (!variant.specialized) variants.push_back(&variant);
  }
  return variants;
}

// Variants with the same inputs correspond, and the rest do in order.
void compare_variants(const Bundle& before, const Bundle& after, Differences& differences) {
  std::vector<const Variant*> unpaired = general_variants(before);
  const std::vector<const Variant*> later = general_variants(after);
  std::map<const Variant*, const Variant*> partners;
  for (const bool needs_same_inputs : {true, false}) {
    for (const Variant* variant : later) {
      const auto partner = std::ranges::find_if(unpaired, [&](const Variant* other) {
        return !needs_same_inputs || other->signature.inputs == variant->signature.inputs;
      });
      if (partner != unpaired.end() && partners.emplace(variant, *partner).second) {
        unpaired.erase(partner);
      }
    }
  }
  const auto name_of = [](const Variant* variant) {
    return fmt::format("a variant for {}", fmt::join(describe_guards(variant->signature), "; "));
  };
  for (const Variant* variant : later) {
    if (!partners.contains(variant)) {
      add(differences, {"guard", "", change("", name_of(variant))});
      continue;
    }
    // One edit shows in every variant, and is told once.
    for (const Difference& found : variant_differences(*partners.at(variant), *variant)) {
      const auto is_same = [&](const Difference& told) {
        return told.message == found.message && told.location == found.location;
      };
      if (std::ranges::none_of(differences, is_same)) differences.push_back(found);
    }
  }
  for (const Variant* variant : unpaired) {
    add(differences, {"guard", "", change(name_of(variant), "")});
  }
}

// A bundle has no build IDs, so that a new Stoker which writes the same code writes the same bytes.
// Tools are told by what they made.
Differences bundle_differences(const Bundle& before, const Bundle& after,
                               const KernelCounts& kernels) {
  Differences differences;
  compare_hot_shapes(before, after, differences);
  compare_variants(before, after, differences);
  const bool has_same_code =
      std::ranges::equal(before.kernels, after.kernels, {}, &artifact::Kernel::source,
                         &artifact::Kernel::source) &&
      std::ranges::equal(before.variants, after.variants, {}, &Variant::plan, &Variant::plan);
  if (differences.empty() && !has_same_code) {
    const bool is_same_order = std::ranges::equal(before.variants, after.variants, {},
                                                  &Variant::graph_hash, &Variant::graph_hash);
    add(differences, is_same_order ? Difference{"tool", "", "another build of Stoker"}
                                   : Difference{"guard", "", "the variants are in another order"});
  }
  if (before.architectures != after.architectures) {
    add(differences, {"architecture", "",
                      change(to_string(before.architectures), to_string(after.architectures))});
  }
  if (before.cuda_version != after.cuda_version) {
    add(differences,
        {"tool", "", change(cuda_name(before.cuda_version), cuda_name(after.cuda_version))});
  } else if (kernels.compiled_differently > 0) {
    add(differences, {"tool", "", "another build of NVRTC, or other options for it"});
  }
  return differences;
}

void explain(const ExplainArguments& arguments) {
  const Bundle before = client::open_model(arguments.before, "", /*wants_weights=*/false).bundle;
  const Bundle after = client::open_model(arguments.after, "", /*wants_weights=*/false).bundle;
  const KernelCounts kernels = count_kernels(before, after);
  const Differences differences = bundle_differences(before, after, kernels);
  const bool is_identical = before == after;
  if (arguments.json) {
    const nlohmann::json report = {{"identical", is_identical},
                                   {"differences", as_json(differences)},
                                   {"kernels", kernels.all},
                                   {"reused", kernels.reused}};
    fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    return;
  }
  if (!differences.empty()) {
    fmt::print("From {} to {}:\n", arguments.before.string(), arguments.after.string());
  } else {
    fmt::print("The bundles {}.\n",
               is_identical ? "are identical"
                            : "differ only in names or source lines, which no key covers");
  }
  print_differences(differences, kernels.reused, kernels.all);
}

}  // namespace

void add_explain_command(const Command& root) {
  const Command command = root.add("explain", "Say how two bundles differ, and what they share",
                                   "stoker explain stoker://search:v41/encoder encoder.stk");
  ExplainArguments& arguments = command.runs(explain);
  command
      .option("before", "A.stk", &arguments.before, "The earlier one, or stoker://NAME:TAG/MODEL")
      .required();
  command.option("after", "B.stk", &arguments.after, "The later one").required();
  command.json_flag(&arguments.json);
}

}  // namespace stoker::cli
