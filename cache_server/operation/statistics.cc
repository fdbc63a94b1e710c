#include "cache_server/operation/statistics.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/error.h"
#include "cache_server/storage/eviction.h"

namespace stoker::cache_server {
namespace {

using artifact::ModelNote;

// Straight in the index: a lost note is not worth a write to S3.
const std::string kModelsTable = "models";

std::pair<std::string, std::string> split_namespace(const std::string& name) {
  const size_t slash = name.find('/');
  return {name.substr(0, slash), name.substr(slash + 1)};
}

void add_counter(NamespaceStatistics& space, const std::string& name, uint64_t value) {
  if (name.ends_with("/bytes")) space.bytes += value;
  if (name == std::string(kind::kEntry) + "/count") space.entries = value;
  if (name == std::string(kind::kAction) + "/count") space.bazel_actions = value;
  if (name == statistic::kHits) space.hits = value;
  if (name == statistic::kMisses) space.misses = value;
  if (name == statistic::kBazelHits) space.bazel_hits = value;
  if (name == statistic::kBazelMisses) space.bazel_misses = value;
  if (name == statistic::kConflicts) space.conflicts = value;
  if (name == statistic::kSavedMs) space.saved_compile_ms = value;
}

}  // namespace

Statistics gather_statistics(Storage& storage, uint64_t max_bytes, const Grant& grant) {
  const Counters counters = storage.index().counters();
  Statistics statistics{.bytes = used_bytes(counters), .max_bytes = max_bytes};
  auto& namespaces = statistics.namespaces;
  for (const auto& [counter, value] : counters) {
    const auto [space, name] = split_namespace(counter);
    add_counter(namespaces[space], name, std::max<int64_t>(value, 0));
  }
  // Not through `Records`, so that the page still shows while S3 is down.
  for (const auto& [record, items] : storage.index().records(kPinsTable)) {
    const auto [space, name] = split_namespace(record);
    // A hold that an order has on its release is no pin of a user's.
    if (name.find("/_") == std::string::npos) namespaces[space].pins.push_back(name);
  }
  for (auto& [space, note] : prune_model_notes(storage)) {
    namespaces[space].models.push_back(std::move(note));
  }
  std::erase_if(namespaces,
                [&](const auto& space) { return !grant.allows(Permission::kRead, space.first); });
  for (auto& [name, space] : namespaces) std::ranges::sort(space.models, {}, &ModelNote::name);
  return statistics;
}

std::string to_json(const Statistics& statistics) {
  using nlohmann::json;
  json namespaces = json::object();
  for (const auto& [name, space] : statistics.namespaces) {
    json models = json::array();
    for (const ModelNote& note : space.models) {
      models.push_back({{"name", note.name},
                        {"key", note.key.hex()},
                        {"kernels", note.kernels},
                        {"architectures", note.architectures},
                        {"guards", note.guards}});
    }
    namespaces[name] = {{"bytes", space.bytes},
                        {"entries", space.entries},
                        {"bazel_actions", space.bazel_actions},
                        {"hits", space.hits},
                        {"misses", space.misses},
                        {"bazel_hits", space.bazel_hits},
                        {"bazel_misses", space.bazel_misses},
                        {"conflicts", space.conflicts},
                        {"saved_compile_ms", space.saved_compile_ms},
                        {"pins", space.pins},
                        {"models", models}};
  }
  const json all{
      {"bytes", statistics.bytes}, {"max_bytes", statistics.max_bytes}, {"namespaces", namespaces}};
  return all.dump(2, ' ', true, json::error_handler_t::replace) + "\n";
}

bool add_model_note(Storage& storage, std::string_view space, const ModelNote& note) {
  if (storage.find({item_name(space, kind::kEntry, note.key)}, Detail::kWithoutData).empty()) {
    return false;
  }
  return storage.index().set_record(kModelsTable, std::string(space) + "/" + note.key.hex(),
                                    encode_note(note), std::nullopt);
}

std::multimap<std::string, ModelNote> prune_model_notes(Storage& storage) {
  const std::map<std::string, std::string> records = storage.index().records(kModelsTable);
  Names entries;
  for (const auto& [record, bytes] : records) {
    const auto [space, key] = split_namespace(record);
    entries.push_back(space + "/" + std::string(kind::kEntry) + "/" + key);
  }
  const Items present = storage.find(entries, Detail::kWithoutData);
  std::multimap<std::string, ModelNote> notes;
  auto entry = entries.begin();
  for (const auto& [record, bytes] : records) {
    if (present.contains(*entry++)) {
      notes.emplace(split_namespace(record).first, artifact::decode_note(bytes));
    } else {
      storage.index().set_record(kModelsTable, record, "", bytes);
    }
  }
  return notes;
}

}  // namespace stoker::cache_server
