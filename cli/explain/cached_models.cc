#include "cli/explain/cached_models.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "artifact/json_text.h"
#include "artifact/store/namespace_name.h"
#include "compiler/key_parts.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;
using artifact::Digest;
using compiler::kKeyPartsBlob;

constexpr size_t kMaxLocalModels = 256;
// Fewer, since each comes with its kernels.
constexpr size_t kMaxServerModels = 32;

// Reads the files itself: through the store, looking would count as a use, and load every cubin.
void add_local_models(const artifact::StoreDirectory& store, const std::string& scope,
                      std::vector<CachedModel>& models) {
  const std::string folder =
      std::string(artifact::kEntriesFolder) + (scope.empty() ? "" : "-" + scope);
  std::vector<std::pair<fs::file_time_type, Digest>> keys;
  std::error_code ignored;
  for (const auto& file : fs::recursive_directory_iterator(store.root() / folder, ignored)) {
    if (const auto key = Digest::from_hex(file.path().filename().string())) {
      keys.emplace_back(file.last_write_time(ignored), *key);
    }
  }
  std::ranges::sort(keys, std::greater());
  for (const auto& [used, key] : keys) {
    if (models.size() == kMaxLocalModels) return;
    const auto record = artifact::read_stored_file(store.path_of(folder, key));
    const auto entry = artifact::decode_stored_entry(key, record.value_or(""));
    if (!entry || entry->size() <= kKeyPartsBlob) continue;
    const artifact::BlobRef& blob = (*entry)[kKeyPartsBlob];
    const auto frame = artifact::read_stored_file(store.blob_path(blob.digest));
    if (auto parts = open_blob(blob, frame.value_or(""))) {
      models.push_back({key, "in the local store", std::move(*parts)});
    }
  }
}

std::vector<Digest> likeliest_keys(const nlohmann::json& notes, const artifact::ModelNote& own) {
  std::vector<std::tuple<bool, bool, uint64_t, Digest>> ranked;
  for (const nlohmann::json& note : artifact::list_in(notes)) {
    const auto key = Digest::from_hex(note.at("key").get<std::string>());
    if (!key || *key == own.key) continue;
    const auto kernels = note.at("kernels").get<uint64_t>();
    ranked.emplace_back(note.at("name").get<std::string>() != own.name,
                        note.at("guards").get<std::vector<std::string>>() != own.guards,
                        std::max(kernels, own.kernels) - std::min(kernels, own.kernels), *key);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::min(ranked.size(), kMaxServerModels));
  std::vector<Digest> keys;
  for (const auto& rank : ranked) keys.push_back(std::get<Digest>(rank));
  return keys;
}

void add_server_models(client::ServerClient& server, const std::string& space,
                       const client::Trust& trust, const artifact::ModelNote& own,
                       std::vector<CachedModel>& models) {
  const nlohmann::json statistics = artifact::parse_json(server.statistics());
  const nlohmann::json& spaces = statistics.at("namespaces");
  if (!spaces.contains(space)) return;
  const std::vector<Digest> keys = likeliest_keys(spaces.at(space).at("models"), own);
  if (keys.empty()) return;
  artifact::Batch batch = server.lookup(keys);
  trust.remove_untrusted(batch);
  for (const Digest& key : keys) {
    const artifact::Entry& entry = batch.entries[key];
    if (entry.size() <= kKeyPartsBlob) continue;
    const artifact::BlobRef& blob = entry[kKeyPartsBlob];
    if (auto parts = open_blob(blob, batch.frames[blob.digest])) {
      models.push_back({key, "on the server", std::move(*parts)});
    }
  }
}

}  // namespace

std::vector<CachedModel> cached_models(const client::CacheSettings& settings,
                                       const artifact::ModelNote& own,
                                       const std::function<void(const std::string&)>& warn) {
  std::vector<CachedModel> models;
  try {
    const bool has_url = settings.url && !settings.url->empty();
    const std::string space = has_url ? client::ServerUrl::parse(*settings.url).space
                                      : std::string(artifact::kDefaultNamespace);
    const client::Trust trust(space, settings.signing_key, settings.trusted_keys);
    if (settings.directory && !settings.directory->empty()) {
      const artifact::LocalStore store(*settings.directory);
      add_local_models(store.layout(), trust.local_scope(), models);
    }
    if (const auto server = open_server(settings)) {
      add_server_models(*server, space, trust, own, models);
    }
  } catch (const std::exception& error) {
    warn(std::string("--explain could not search the whole cache: ") + error.what());
  }
  return models;
}

}  // namespace stoker::cli
