#include "cli/explain/miss.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <set>

#include "cli/explain/cached_models.h"
#include "cli/explain/variant_differences.h"
#include "cli/plan_summary.h"
#include "compiler/key_parts.h"

namespace stoker::cli {
namespace {

using artifact::Variant;
using compiler::KeyParts;
using compiler::Miss;
using compiler::Tools;

// How many calls one graph has that the other lacks, or nothing if that is most of them.
std::optional<size_t> operator_distance(const Variant& a, const Variant& b) {
  constexpr size_t kAlwaysNear = 4;
  std::map<std::string_view, int> balance;
  size_t calls = 0;
  for (const Variant* variant : {&a, &b}) {
    for_each_step(variant->graph, [&](const artifact::Step& step) {
      if (const auto* call = std::get_if<artifact::Call>(&step)) {
        balance[call->op] += variant == &a ? 1 : -1;
        ++calls;
      }
    });
  }
  size_t distance = 0;
  for (const auto& [op, count] : balance) distance += std::abs(count);
  if (distance > std::max(kAlwaysNear, calls / 2)) return std::nullopt;
  return distance;
}

void compare_tools(const Tools& was, const Tools& is, Differences& differences) {
  const auto builds = [](const std::string& old_id, const std::string& new_id) {
    return fmt::format("{:.12} -> {:.12}", old_id, new_id);
  };
  if (was.stoker != is.stoker) {
    add(differences, {"tool", "", "another build of Stoker: " + builds(was.stoker, is.stoker)});
  }
  if (was.cuda_version != is.cuda_version) {
    add(differences, {"tool", "", change(cuda_name(was.cuda_version), cuda_name(is.cuda_version))});
  } else if (was.nvrtc != is.nvrtc) {
    add(differences, {"tool", "", "another build of NVRTC: " + builds(was.nvrtc, is.nvrtc)});
  }
  if (was.nvrtc_options != is.nvrtc_options) {
    add(differences, {"option", "", "NVRTC's " + change(was.nvrtc_options, is.nvrtc_options)});
  }
}

// `missed` are the architectures for which `variant` was not cached.
Differences differences_from(KeyParts cached, const Variant& variant,
                             const std::vector<artifact::Architecture>& missed,
                             const Tools& tools) {
  Differences differences = variant_differences(std::move(cached.variant), variant);
  if (std::ranges::count(missed, cached.architecture) == 0) {
    add(differences, {"architecture", "", change(cached.architecture.name(), to_string(missed))});
  }
  compare_tools(cached.tools, tools, differences);
  return differences;
}

MissExplanation find_nearest(const std::vector<CachedModel>& models, const Variant& variant,
                             const std::vector<artifact::Architecture>& missed) {
  const Tools tools = compiler::tools_for(compiler::Nvrtc(), missed.front());
  MissExplanation nearest;
  size_t least = std::numeric_limits<size_t>::max();
  for (const CachedModel& model : models) {
    try {
      KeyParts parts = compiler::decode_key_parts(model.key_parts, variant.signature);
      std::optional<size_t> distance = operator_distance(parts.variant, variant);
      if (!distance || *distance >= least) continue;
      Differences differences = differences_from(std::move(parts), variant, missed, tools);
      for (const Difference& difference : differences) *distance += difference.count;
      if (differences.empty() || *distance >= least) continue;
      least = *distance;
      nearest = {model.key, model.place, std::move(differences)};
    } catch (const std::exception&) {
      continue;  // An entry that makes no sense is not near.
    }
  }
  return nearest;
}

}  // namespace

MissExplanation explain_miss(const compiler::Compilation& compilation,
                             const artifact::ModelNote& note, const client::CacheSettings& settings,
                             const std::function<void(const std::string&)>& warn) {
  const std::vector<Variant>& variants = compilation.bundle.variants;
  const std::vector<Miss>& misses = compilation.misses;
  const auto first = std::ranges::find_if(
      misses, [&](const Miss& miss) { return !variants[miss.variant].specialized; });
  if (first == misses.end()) {
    std::set<std::string> flags;
    for (const Miss& miss : misses) flags.insert(hot_shape_flag(variants[miss.variant]));
    MissExplanation explanation;
    for (const std::string& flag : flags) {
      add(explanation.differences, {"option", "", change("", flag)});
    }
    return explanation;
  }

  std::vector<artifact::Architecture> missed;
  for (const Miss& miss : misses) {
    if (miss.variant == first->variant) missed.push_back(miss.architecture);
  }
  std::vector<CachedModel> models = cached_models(settings, note, warn);
  // This build has just stored those.
  std::erase_if(models, [&](const CachedModel& model) {
    return std::ranges::count(misses, model.key, &Miss::key) > 0;
  });
  return find_nearest(models, variants[first->variant], missed);
}

void print_explanation(const MissExplanation& explanation,
                       const compiler::Compilation& compilation) {
  if (compilation.misses.empty()) {
    fmt::print("The model was cached.\n");
  } else {
    fmt::print("{} of {} missed", compilation.misses.size(),
               counted(compilation.model_keys.size(), "model key"));
    if (explanation.nearest) {
      fmt::print(". From the nearest entry, {:.16} {}:\n", explanation.nearest->hex(),
                 explanation.place);
    } else {
      fmt::print("{}\n",
                 explanation.differences.empty() ? ", and no similar model was found." : ":");
    }
  }
  print_differences(explanation.differences, compilation.kernels - compilation.compiled,
                    compilation.kernels);
}

}  // namespace stoker::cli
