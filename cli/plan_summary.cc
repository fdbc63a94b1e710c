#include "cli/plan_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace stoker::cli {

namespace {

// Those inside branches are included.
void for_each_step(const artifact::Program& plan, Phase phase,
                   const std::function<void(const artifact::Step&)>& visit) {
  const std::span<const artifact::Step> steps = plan.steps;
  for (const artifact::Step& step :
       phase == Phase::kSetup ? steps.first(plan.setup_steps) : steps.subspan(plan.setup_steps)) {
    visit(step);
    if (const auto* branch = std::get_if<artifact::Branch>(&step)) {
      for (const artifact::Program& arm : branch->arms) artifact::for_each_step(arm, visit);
    }
  }
}

}  // namespace

PlanSummary summarize(const artifact::Variant& variant, Phase phase) {
  using Kind = artifact::Call::Kind;
  PlanSummary summary;
  for_each_step(variant.plan, phase, [&](const artifact::Step& step) {
    const auto* launch = std::get_if<artifact::Launch>(&step);
    if (launch) summary.kernel_launches.push_back(launch);
    const auto* call = std::get_if<artifact::Call>(&step);
    if (call && call->kind != Kind::kCopy) {
      ++(call->kind == Kind::kLibrary ? summary.library_calls : summary.fallbacks)[call->op];
    } else if (call || launch) {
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

std::string describe(const PlanSummary& summary) {
  return fmt::format("{}, {} and {}", counted(summary.launches, "launch"),
                     counted(total(summary.library_calls), "library call"),
                     counted(total(summary.fallbacks), "fallback"));
}

std::string variant_title(const artifact::Bundle& bundle, size_t index) {
  const artifact::Variant& variant = bundle.variants[index];
  return fmt::format("Variant {} of {}{}, graph {:.16}", index + 1, bundle.variants.size(),
                     variant.specialized ? " (a hot shape)" : "", variant.graph_hash.hex());
}

std::string describe_kernels(const artifact::Bundle& bundle) {
  return fmt::format("{} for {}{}, built with {}", counted(bundle.kernels.size(), "kernel"),
                     to_string(bundle.architectures),
                     bundle.ptx_architecture
                         ? " and as PTX for " + bundle.ptx_architecture->name() + " and later"
                         : "",
                     cuda_name(bundle.cuda_version));
}

std::string cuda_name(int version) {
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

std::string counted(size_t count, const std::string& noun) {
  const char* const plural = noun.ends_with("ch") ? "es" : "s";
  return std::to_string(count) + " " + noun + (count == 1 ? "" : plural);
}

}  // namespace stoker::cli
