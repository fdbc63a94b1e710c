#include "cli/explain/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/plan_summary.h"

namespace stoker::cli {

void add(Differences& differences, Difference difference) {
  const auto equal = std::ranges::find_if(differences, [&](const Difference& other) {
    return other.message == difference.message && other.location == difference.location;
  });
  if (equal == differences.end()) {
    differences.push_back(std::move(difference));
  } else {
    ++equal->count;
  }
}

std::string change(std::string_view before, std::string_view after) {
  if (before.empty()) return fmt::format("added {}", after);
  if (after.empty()) return fmt::format("removed {}", before);
  return fmt::format("{} -> {}", before, after);
}

void print_differences(const Differences& differences, size_t reused, size_t kernels) {
  constexpr size_t kShownOfEachKind = 10;
  size_t width = 0;
  std::map<std::string, size_t> totals;
  for (const Difference& difference : differences) {
    width = std::max(width, difference.kind.size());
    ++totals[difference.kind];
  }
  std::map<std::string, size_t> shown;
  for (const auto& [kind, location, message, count] : differences) {
    if (shown[kind] == kShownOfEachKind) continue;
    fmt::print("  {:<{}}  {}{}{}\n", kind, width, location.empty() ? "" : location + ": ", message,
               count > 1 ? fmt::format(" ({} times)", count) : "");
    if (++shown[kind] == kShownOfEachKind && totals[kind] > kShownOfEachKind) {
      fmt::print("  {:<{}}  and {} more, which --json lists\n", kind, width,
                 totals[kind] - kShownOfEachKind);
    }
  }
  fmt::print("{} of {} reused.\n", reused, counted(kernels, "kernel"));
}

nlohmann::json as_json(const Differences& differences) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [kind, location, message, count] : differences) {
    list.push_back(
        {{"kind", kind}, {"location", location}, {"message", message}, {"count", count}});
  }
  return list;
}

}  // namespace stoker::cli
