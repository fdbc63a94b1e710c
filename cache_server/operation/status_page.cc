#include "cache_server/operation/status_page.h"

#include <algorithm>
#include <span>

#include "artifact/store/settings_text.h"
#include "cache_server/operation/fleet_section.h"
#include "cache_server/operation/html.h"
#include "cache_server/operation/page_files.h"

namespace stoker::cache_server {
namespace {

using artifact::format_size;
using std::to_string;

constexpr size_t kMaxModelsShown = 200;

Html figure(const char* label, const std::string& value, const std::string& detail) {
  return element("div class=figure",
                 {element("span", {label}), element("strong", {value}), element("span", {detail})});
}

Html hit_rate(const char* label, uint64_t hits, uint64_t misses) {
  const uint64_t lookups = hits + misses;
  return figure(label, lookups == 0 ? "none yet" : to_string(100 * hits / lookups) + "%",
                to_string(hits) + " of " + to_string(lookups) + " lookups");
}

Html model_table(std::span<const artifact::ModelNote> models) {
  const std::string headings[] = {"Model", "Architectures", "Kernels", "Guards"};
  Html rows = element("tr", {each("th", headings)});
  for (const artifact::ModelNote& model : models.first(std::min(models.size(), kMaxModelsShown))) {
    rows += element(
        "tr",
        {element("td", {element("b", {model.name}), element("code class=key", {model.key.hex()})}),
         element("td", {each("code", model.architectures)}),
         element("td", {to_string(model.kernels)}), element("td", {each("code", model.guards)})});
  }
  Html html = element("table", {rows});
  if (models.size() > kMaxModelsShown) {
    html += element("p", {"`stoker stats --json` lists all " + to_string(models.size()) + "."});
  }
  return html;
}

Html section(const std::string& name, const NamespaceStatistics& space, const Html& fleet) {
  const std::chrono::milliseconds saved(space.saved_compile_ms);
  Html html = element("h2", {name});
  html += element("div class=figures",
                  {hit_rate("Hit rate", space.hits, space.misses),
                   figure("Compile time saved", artifact::format_duration(saved), "of one core"),
                   figure("Space", format_size(space.bytes),
                          to_string(space.entries) + (space.entries == 1 ? " entry" : " entries")),
                   hit_rate("Bazel actions", space.bazel_hits, space.bazel_misses)});
  if (space.conflicts > 0) {
    html += element("p class=bad", {"Different results refused for a key that had one: " +
                                    to_string(space.conflicts) + ". The log names the keys."});
  }
  if (!space.pins.empty()) html += element("p class=pins", {"Pins", each("code", space.pins)});
  html += fleet;
  if (!space.models.empty()) html += model_table(space.models);
  return element("section", {html});
}

}  // namespace

std::string render_status_page(Statistics statistics, const FleetStatuses& fleets, bool is_ready) {
  Html body = element("header", {element("h1", {"Stoker cache"}),
                                 is_ready ? element("b class=good", {"Ready"})
                                          : element("b class=bad", {"Not ready"}),
                                 element("span", {format_size(statistics.bytes) + " of " +
                                                  format_size(statistics.max_bytes) + " used"})});
  for (const auto& [name, fleet] : fleets) statistics.namespaces.try_emplace(name);
  for (const auto& [name, space] : statistics.namespaces) {
    body += section(name, space, fleets.contains(name) ? fleet_section(fleets.at(name)) : Html());
  }
  if (statistics.namespaces.empty()) {
    body += element("p", {"Nothing is cached yet. Build with --cache and this page's address."});
  }
  return std::string(kPageHead) + element("body", {body}).markup() + "\n";
}

}  // namespace stoker::cache_server
