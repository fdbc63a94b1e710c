#include "cli/plan_summary.h"

#include <algorithm>

namespace stoker::cli {

PlanSummary summarize(const artifact::Variant& variant) {
  using Kind = artifact::Call::Kind;
  PlanSummary summary;
  for_each_step(variant.plan, [&](const artifact::Step& step) {
    const auto* call = std::get_if<artifact::Call>(&step);
    if (call && call->kind != Kind::kCopy) {
      ++(call->kind == Kind::kLibrary ? summary.library_calls : summary.fallbacks)[call->op];
    } else if (call || std::holds_alternative<artifact::Launch>(step)) {
      ++summary.launches;
    }
  });
  return summary;
}

int total(const std::map<std::string, int>& calls) {
  int sum = 0;
  for (const auto& [op, count] : calls) sum += count;
  return sum;
}

const artifact::Variant& general_variant(const artifact::Bundle& bundle) {
  return *std::ranges::find(bundle.variants, false, &artifact::Variant::specialized);
}

std::string counted(size_t count, const std::string& noun) {
  const char* const plural = noun.ends_with("ch") ? "es" : "s";
  return std::to_string(count) + " " + noun + (count == 1 ? "" : plural);
}

}  // namespace stoker::cli
