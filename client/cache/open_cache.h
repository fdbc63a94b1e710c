#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "artifact/cache.h"

namespace stoker::client {

struct CacheSettings {
  std::optional<std::filesystem::path> directory;  // The local store.
  std::optional<std::string> url;                  // The server.
  std::optional<std::filesystem::path> token_file;

  // Reads STOKER_CACHE_DIR, STOKER_CACHE_URL and STOKER_TOKEN_FILE. The directory defaults to
  // "stoker" in XDG_CACHE_HOME or HOME/.cache, and to none if neither is set.
  static CacheSettings from_environment();
};

// The local store in front of the server; either may be absent or empty. With STOKER_OFFLINE=1 the
// server is left out, wherever its URL came from. Throws `UsageError` for a malformed URL.
//
// The cache's own methods never throw: a layer that fails calls `warn` once, and is then left
// alone. One thread may use it at a time. Open it early: libcurl starts in the background.
std::unique_ptr<artifact::Cache> open_cache(const CacheSettings& settings,
                                            std::function<void(const std::string&)> warn);

}  // namespace stoker::client
