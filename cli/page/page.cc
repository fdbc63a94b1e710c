#include "cli/page/page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <vector>

#include "artifact/store/settings_text.h"
#include "cli/example_shape.h"
#include "cli/kernel_uses.h"
#include "cli/page/graph_drawing.h"
#include "cli/page/page_files.h"
#include "cli/plan_summary.h"

namespace stoker::cli {
namespace {

using artifact::Bundle;
using artifact::format_size;
using cache_server::each;
using cache_server::element;
using cache_server::Html;
using Lines = std::vector<std::string>;

std::string traffic_text(std::span<const artifact::Launch* const> launches,
                         std::span<const int64_t> sizes) {
  const std::optional<Traffic> traffic = traffic_of(launches, sizes);
  if (!traffic) return "more bytes than can be counted";
  return fmt::format("{}, and the least possible is {}", format_size(traffic->bytes_moved),
                     format_size(traffic->least_bytes));
}

Html titled_list(const char* title, const Lines& lines) {
  const Html list = lines.empty() ? element("p", {"None"}) : element("ul", {each("li", lines)});
  return element("div", {element("h3", {title}), list});
}

Lines calls_in(const artifact::Variant& variant, std::map<std::string, int> PlanSummary::* calls) {
  Lines lines;
  for (const Phase phase : {Phase::kCall, Phase::kSetup}) {
    const PlanSummary summary = summarize(variant, phase);
    for (const auto& [op, count] : summary.*calls) {
      lines.push_back(
          fmt::format("{} x {}{}", count, op, phase == Phase::kSetup ? ", once at load" : ""));
    }
  }
  return lines;
}

Html variant_section(const Bundle& bundle, size_t index, const NamedSizes& shape) {
  const artifact::Variant& variant = bundle.variants[index];
  const PlanSummary summary = summarize(variant);
  const std::vector<int64_t> sizes = example_sizes(variant.signature, shape);
  const bool is_shown = &variant == &general_variant(bundle);
  return element(
      "section",
      {element("h2", {variant_title(bundle, index)}),
       element("p", {fmt::format("{}, compiled into {}; {}a call's kernels move {}.",
                                 counted(variant.origins.size(), "node"), describe(summary),
                                 at_sizes(variant.signature, sizes),
                                 traffic_text(summary.kernel_launches, sizes))}),
       element("div class=lists",
               {titled_list("Guards", describe_guards(variant.signature)),
                titled_list("Library calls", calls_in(variant, &PlanSummary::library_calls)),
                titled_list("Fallbacks", calls_in(variant, &PlanSummary::fallbacks))}),
       element("h3", {"Graph"}),
       element(is_shown ? "details open" : "details",
               {element("summary", {"Each colour is a kernel. Library calls are grey, fallbacks "
                                    "striped, and a plain row was folded into others."}),
                graph_drawing(variant)})});
}

// What all the variants use one kernel for.
struct KernelFacts {
  Html launches;
  std::set<std::string> guards;
  Lines origins;
};

std::vector<KernelFacts> kernel_facts(const Bundle& bundle, const NamedSizes& shape) {
  std::vector<KernelFacts> all(bundle.kernels.size());
  for (size_t index = 0; index < bundle.variants.size(); ++index) {
    const artifact::Variant& variant = bundle.variants[index];
    const std::vector<int64_t> sizes = example_sizes(variant.signature, shape);
    const std::string which =
        bundle.variants.size() > 1 ? fmt::format("Variant {}: ", index + 1) : "";
    for (const Phase phase : {Phase::kCall, Phase::kSetup}) {
      auto facts = all.begin();
      for (const KernelUse& use : kernel_uses(bundle, variant, phase)) {
        KernelFacts& own = *facts++;
        if (use.launches.empty()) continue;
        own.launches += element("p", {fmt::format("{}{} {}, {} threads a block. Moves {}.", which,
                                                  counted(use.launches.size(), "launch"),
                                                  phase == Phase::kSetup ? "at load" : "a call",
                                                  use.threads, traffic_text(use.launches, sizes))});
        own.guards.insert(use.guards.begin(), use.guards.end());
        for (const auto& [op, location] : use.origins) {
          const std::string line = op + " " + location;
          if (std::ranges::count(own.origins, line) == 0) own.origins.push_back(line);
        }
      }
    }
  }
  return all;
}

Html resource_table(const artifact::Kernel& kernel) {
  Html rows =
      element("tr", {each("th", Lines{"", "Registers", "Spills", "Shared", "Stack", "Cubin"})});
  for (const auto& [architecture, needs] : resources_of(kernel)) {
    const Lines cells = {architecture.name(),
                         std::to_string(needs.registers),
                         std::to_string(needs.spills),
                         format_size(needs.shared_bytes),
                         format_size(needs.stack_bytes),
                         format_size(kernel.cubins.at(architecture).size())};
    rows += element("tr", {each("td", cells)});
  }
  return element("table", {rows});
}

Html folded(const std::string& title, const Html& contents) {
  return element("details", {element("summary", {title}), contents});
}

Html kernel_cards(const Bundle& bundle, const NamedSizes& shape) {
  const std::vector<KernelFacts> facts = kernel_facts(bundle, shape);
  Html cards = element("h2", {"Kernels"});
  std::set<std::string_view> preludes;
  for (size_t number = 0; number < facts.size(); ++number) {
    const artifact::Kernel& kernel = bundle.kernels[number];
    const std::string_view prelude = prelude_of(kernel);
    preludes.insert(prelude);
    Html guards;
    for (const std::string& guard : facts[number].guards)
      guards += element("li", {"when " + guard});
    cards += element(fmt::format("section class=kernel id=k{} {}", number, colour_of(number)),
                     {element("h3", {fmt::format("k{} {}", number, kernel.name)}),
                      facts[number].launches, element("ul", {guards}), resource_table(kernel),
                      folded(counted(facts[number].origins.size(), "operator"),
                             element("ul", {each("li", facts[number].origins)})),
                      folded("Source", element("pre", {kernel.source.substr(prelude.size())}))});
  }
  for (const std::string_view prelude : preludes) {
    cards += folded("The device functions that kernels start with", element("pre", {prelude}));
  }
  return cards;
}

// Following a link to a kernel marks its rows.
std::string marking_style(size_t kernels) {
  std::string rules;
  for (size_t number = 0; number < kernels; ++number) {
    rules += fmt::format(
        "body:has(#k{0}:target) .k{0} {{ font-weight: bold; box-shadow: inset 4px 0; }}\n", number);
  }
  return "<style>\n" + rules + "</style>\n";
}

}  // namespace

std::string bundle_page(const Bundle& bundle, const std::string& name, const NamedSizes& shape) {
  Html main = element("h1", {name + (bundle.target.empty() ? "" : ", from " + bundle.target)});
  main += element("p", {describe_kernels(bundle) + "."});
  for (size_t index = 0; index < bundle.variants.size(); ++index) {
    main += variant_section(bundle, index, shape);
  }
  const Html body =
      element("body", {element("main", {main}), element("aside", {kernel_cards(bundle, shape)})});
  return fmt::format("{}{}{}\n{}\n", kBundlePageHead, marking_style(bundle.kernels.size()),
                     element("title", {name}).markup(), body.markup());
}

}  // namespace stoker::cli
