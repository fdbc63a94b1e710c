#include "cli/json_report.h"

#include <nlohmann/json.hpp>

#include "cli/kernel_uses.h"
#include "cli/plan_summary.h"

namespace stoker::cli {
namespace {

using Json = nlohmann::json;

Json summary_of(const artifact::Variant& variant) {
  const PlanSummary summary = summarize(variant);
  Json json = {{"graph_hash", variant.graph_hash.hex()},
               {"nodes", variant.origins.size()},
               {"launches", summary.launches},
               {"library_calls", total(summary.library_calls)},
               {"fallback_calls", total(summary.fallbacks)},
               {"fallback_ops", Json::array()}};
  for (const auto& [op, count] : summary.fallbacks) json["fallback_ops"].push_back(op);
  return json;
}

Json summary_of(const artifact::Bundle& bundle) {
  Json json = summary_of(general_variant(bundle));
  for (const artifact::Architecture& architecture : bundle.architectures) {
    json["architectures"].push_back(architecture.name());
  }
  return json;
}

std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string json_report(const compiler::Compilation& compilation) {
  Json json = summary_of(compilation.bundle);
  json["kernels"] = compilation.kernels;
  json["compiled"] = compilation.compiled;
  json["cache_hits"] = compilation.kernels - compilation.compiled;
  for (const artifact::Digest& key : compilation.model_keys)
    json["model_keys"].push_back(key.hex());
  return to_text(json);
}

std::string json_report(const artifact::Bundle& bundle, bool with_source) {
  Json json = summary_of(bundle);
  std::vector<std::set<std::string>> operators(bundle.kernels.size());
  for (const artifact::Variant& variant : bundle.variants) {
    Json& entry = json["variants"].emplace_back(summary_of(variant));
    entry["hot_shape"] = variant.specialized;
    entry["guards"] = describe_guards(variant.signature);
    const std::vector<KernelUse> uses = kernel_uses(bundle, variant);
    for (size_t number = 0; number < uses.size(); ++number) {
      for (const artifact::Origin& origin : uses[number].origins)
        operators[number].insert(origin.op);
    }
  }
  json["kernels"] = Json::array();
  for (const KernelUse& use : kernel_uses(bundle, general_variant(bundle))) {
    const size_t number = json["kernels"].size();
    Json& entry = json["kernels"].emplace_back(Json{{"name", bundle.kernels[number].name},
                                                    {"operators", operators[number]},
                                                    {"launches", use.launches}});
    if (with_source) entry["source"] = bundle.kernels[number].source;
  }
  return to_text(json);
}

}  // namespace stoker::cli
