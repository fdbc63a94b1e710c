#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "client/cache/layered_cache.h"

namespace stoker::client {

struct CacheSettings {
  std::optional<std::filesystem::path> directory;  // The local store.
  std::optional<std::string> url;                  // The server.
  ServerAccess access;
  std::filesystem::path signing_key;
  std::filesystem::path trusted_keys;
  uint64_t max_local_bytes = artifact::LocalStore::kDefaultMaxBytes;

  // Reads the variables that docs/command-line.md lists. The directory defaults to "stoker" in
  // XDG_CACHE_HOME or HOME/.cache, and to none if neither is set. A flag's `url` wins. Throws
  // `UsageError`.
  static CacheSettings from_environment(const std::optional<std::string>& url = {});
};

// Whether STOKER_OFFLINE forbids the network.
bool is_offline();

// Null without a URL, or with STOKER_OFFLINE=1. Throws `UsageError` for a malformed URL.
std::unique_ptr<ServerClient> open_server(const CacheSettings& settings, Patience patience = {});

// For what cannot do without the server: its URL in `space`, unless that is empty. Throws
// `UsageError` where `open_server` gives null, too.
ServerUrl require_server(const CacheSettings& settings, const std::string& space = "");

// The local store in front of the server; either may be absent or empty. With STOKER_OFFLINE=1 the
// server is left out, wherever its URL came from. Throws `UsageError` for a malformed URL.
//
// The cache's own methods never throw: a layer that fails calls `warn` once, and is then left
// alone. One thread may use it at a time. Open it early: libcurl starts in the background.
std::unique_ptr<LayeredCache> open_cache(const CacheSettings& settings,
                                         std::function<void(const std::string&)> warn);

}  // namespace stoker::client
