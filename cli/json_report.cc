#include "cli/json_report.h"

#include <nlohmann/json.hpp>

#include "cli/example_shape.h"
#include "cli/kernel_uses.h"
#include "cli/plan_summary.h"

namespace stoker::cli {
namespace {

using Json = nlohmann::json;

Json counts_of(const PlanSummary& summary) {
  Json json = {{"launches", summary.launches},
               {"library_calls", total(summary.library_calls)},
               {"fallback_calls", total(summary.fallbacks)},
               {"fallback_ops", Json::array()}};
  for (const auto& [op, count] : summary.fallbacks) json["fallback_ops"].push_back(op);
  return json;
}

Json summary_of(const artifact::Variant& variant) {
  Json json = counts_of(summarize(variant));
  json["graph_hash"] = variant.graph_hash.hex();
  json["nodes"] = variant.origins.size();
  json["setup"] = counts_of(summarize(variant, Phase::kSetup));
  return json;
}

Json summary_of(const artifact::Bundle& bundle) {
  Json json = summary_of(general_variant(bundle));
  for (const artifact::Architecture& architecture : bundle.architectures) {
    json["architectures"].push_back(architecture.name());
  }
  return json;
}

void add_traffic(Json& json, const std::optional<Traffic>& traffic) {
  json["bytes_moved"] = traffic ? Json(traffic->bytes_moved) : Json();
  json["least_bytes"] = traffic ? Json(traffic->least_bytes) : Json();
}

Json details_of(const artifact::Variant& variant, const NamedSizes& shape) {
  Json json = summary_of(variant);
  json["hot_shape"] = variant.specialized;
  json["guards"] = describe_guards(variant.signature);
  const std::vector<int64_t> sizes = example_sizes(variant.signature, shape);
  json["shape"] = Json::object();
  for (size_t id = 0; id < sizes.size(); ++id) {
    json["shape"][variant.signature.symbols[id].name] = sizes[id];
  }
  add_traffic(json, traffic_of(summarize(variant).kernel_launches, sizes));
  return json;
}

// By kernel, what any variant fused into it.
std::vector<std::set<std::string>> fused_operators(const artifact::Bundle& bundle) {
  std::vector<std::set<std::string>> operators(bundle.kernels.size());
  for (const artifact::Variant& variant : bundle.variants) {
    for (const Phase phase : {Phase::kSetup, Phase::kCall}) {
      const std::vector<KernelUse> uses = kernel_uses(bundle, variant, phase);
      for (size_t number = 0; number < uses.size(); ++number) {
        for (const auto& [op, location] : uses[number].origins) operators[number].insert(op);
      }
    }
  }
  return operators;
}

Json resources_by_architecture(const artifact::Kernel& kernel) {
  Json json = Json::object();
  for (const auto& [architecture, needs] : resources_of(kernel)) {
    json[architecture.name()] = {{"registers", needs.registers},
                                 {"spills", needs.spills},
                                 {"stack_bytes", needs.stack_bytes},
                                 {"shared_bytes", needs.shared_bytes}};
  }
  return json;
}

std::string to_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string json_report(const compiler::Compilation& compilation,
                        const std::optional<MissExplanation>& explanation) {
  Json json = summary_of(compilation.bundle);
  json["kernels"] = compilation.kernels;
  json["compiled"] = compilation.compiled;
  json["cache_hits"] = compilation.kernels - compilation.compiled;
  for (const artifact::Digest& key : compilation.model_keys)
    json["model_keys"].push_back(key.hex());
  if (explanation) {
    json["explanation"] = {
        {"missed_keys", compilation.misses.size()},
        {"nearest_key", explanation->nearest ? Json(explanation->nearest->hex()) : Json()},
        {"differences", as_json(explanation->differences)}};
  }
  return to_text(json);
}

std::string json_report(const artifact::Bundle& bundle, const NamedSizes& shape, bool with_source) {
  Json json = summary_of(bundle);
  for (const artifact::Variant& variant : bundle.variants) {
    json["variants"].push_back(details_of(variant, shape));
  }
  const artifact::Variant& general = general_variant(bundle);
  const std::vector<int64_t> sizes = example_sizes(general.signature, shape);
  const std::vector<KernelUse> setup = kernel_uses(bundle, general, Phase::kSetup);
  const std::vector<KernelUse> call = kernel_uses(bundle, general, Phase::kCall);
  const std::vector<std::set<std::string>> operators = fused_operators(bundle);
  json["kernels"] = Json::array();
  for (size_t number = 0; number < bundle.kernels.size(); ++number) {
    const artifact::Kernel& kernel = bundle.kernels[number];
    Json entry = {{"name", kernel.name},
                  {"operators", operators[number]},
                  {"launches", call[number].launches.size()},
                  {"setup_launches", setup[number].launches.size()},
                  {"resources", resources_by_architecture(kernel)}};
    add_traffic(entry, traffic_of(call[number].launches, sizes));
    if (with_source) entry["source"] = kernel.source;
    json["kernels"].push_back(std::move(entry));
  }
  return to_text(json);
}

}  // namespace stoker::cli
