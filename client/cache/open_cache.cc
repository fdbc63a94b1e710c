#include "client/cache/open_cache.h"

#include <utility>

#include "artifact/host/environment.h"
#include "artifact/store/namespace_name.h"
#include "artifact/store/settings_text.h"
#include "client/cache/server_url.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using artifact::environment_variable;

std::optional<fs::path> store_directory() {
  if (const auto directory = environment_variable("STOKER_CACHE_DIR")) return *directory;
  if (const auto base = artifact::user_cache_folder()) return *base / "stoker";
  return std::nullopt;
}

uint64_t store_limit() try {
  const auto size = environment_variable("STOKER_CACHE_SIZE");
  return size ? artifact::parse_size(*size) : artifact::LocalStore::kDefaultMaxBytes;
} catch (const UsageError& error) {
  throw UsageError(std::string("STOKER_CACHE_SIZE: ") + error.what());
}

std::optional<ServerUrl> url_of(const CacheSettings& settings) {
  if (!settings.url || settings.url->empty()) return std::nullopt;
  return ServerUrl::parse(*settings.url);
}

}  // namespace

// Any value but a plain no counts, so that a misspelt yes does not open the network.
bool is_offline() {
  const std::string value = environment_variable("STOKER_OFFLINE").value_or("0");
  return value != "0" && value != "false";
}

CacheSettings CacheSettings::from_environment(const std::optional<std::string>& url) {
  return {.directory = store_directory(),
          .url = url ? url : environment_variable("STOKER_CACHE_URL"),
          .access = {.token_file = environment_variable("STOKER_TOKEN_FILE").value_or(""),
                     .ca_file = environment_variable("STOKER_CA_FILE").value_or("")},
          .signing_key = environment_variable("STOKER_SIGNING_KEY").value_or(""),
          .trusted_keys = environment_variable("STOKER_TRUSTED_KEYS").value_or(""),
          .max_local_bytes = store_limit()};
}

std::unique_ptr<ServerClient> open_server(const CacheSettings& settings, Patience patience) {
  const std::optional<ServerUrl> url = url_of(settings);
  if (!url || is_offline()) return nullptr;
  return std::make_unique<ServerClient>(*url, settings.access, patience);
}

ServerUrl require_server(const CacheSettings& settings, const std::string& space) {
  std::optional<ServerUrl> url = url_of(settings);
  if (!url) throw UsageError("this needs a server. Give --cache URL, or set STOKER_CACHE_URL.");
  if (is_offline()) throw UsageError("this needs a server, but STOKER_OFFLINE is set.");
  if (space.empty() || space == url->space) return *std::move(url);
  const std::string named = "/ns/" + url->space;
  if (url->base.ends_with(named)) url->base.resize(url->base.size() - named.size());
  return ServerUrl::parse(url->base + "/ns/" + space);
}

std::unique_ptr<LayeredCache> open_cache(const CacheSettings& settings,
                                         std::function<void(const std::string&)> warn) {
  std::unique_ptr<ServerClient> server = open_server(settings);
  const std::optional<ServerUrl> url = url_of(settings);
  Trust trust;
  try {
    trust = Trust(url ? url->space : std::string(artifact::kDefaultNamespace), settings.signing_key,
                  settings.trusted_keys);
  } catch (const Error& error) {
    warn(error.what() + std::string(". Continuing without a cache, as nothing can be trusted."));
    return std::make_unique<LayeredCache>(nullptr, nullptr, std::move(warn));
  }
  std::unique_ptr<artifact::LocalStore> local;
  if (settings.directory && !settings.directory->empty()) {
    local = std::make_unique<artifact::LocalStore>(*settings.directory, settings.max_local_bytes,
                                                   trust.local_scope());
  }
  return std::make_unique<LayeredCache>(std::move(local), std::move(server), std::move(warn),
                                        std::move(trust));
}

}  // namespace stoker::client
