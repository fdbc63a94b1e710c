#include "client/cache/open_cache.h"

#include <cstdlib>
#include <utility>

#include "client/cache/layered_cache.h"
#include "client/cache/server_url.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<fs::path> store_directory() {
  if (const auto directory = variable("STOKER_CACHE_DIR")) return *directory;
  // The XDG specification has a relative path ignored.
  if (const auto base = variable("XDG_CACHE_HOME"); base && base->starts_with('/')) {
    return fs::path(*base) / "stoker";
  }
  if (const auto home = variable("HOME")) return fs::path(*home) / ".cache" / "stoker";
  return std::nullopt;
}

// Any value but a plain no counts, so that a misspelt yes does not open the network.
bool is_offline() {
  const std::string value = variable("STOKER_OFFLINE").value_or("0");
  return value != "0" && value != "false";
}

}  // namespace

CacheSettings CacheSettings::from_environment() {
  return {.directory = store_directory(),
          .url = variable("STOKER_CACHE_URL"),
          .token_file = variable("STOKER_TOKEN_FILE")};
}

std::unique_ptr<artifact::Cache> open_cache(const CacheSettings& settings,
                                            std::function<void(const std::string&)> warn) {
  std::unique_ptr<artifact::LocalStore> local;
  if (settings.directory && !settings.directory->empty()) {
    local = std::make_unique<artifact::LocalStore>(*settings.directory);
  }
  std::unique_ptr<ServerClient> server;
  if (settings.url && !settings.url->empty()) {
    const ServerUrl url = ServerUrl::parse(*settings.url);
    if (!is_offline()) {
      server = std::make_unique<ServerClient>(url, settings.token_file.value_or(""));
    }
  }
  return std::make_unique<LayeredCache>(std::move(local), std::move(server), std::move(warn));
}

}  // namespace stoker::client
