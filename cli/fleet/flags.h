#pragma once

#include <optional>
#include <string>

#include "artifact/error.h"
#include "client/cache/open_cache.h"

namespace stoker::cli {

// Puts the flag's name before whatever `parse` finds wrong with its value.
template <typename Parse, typename Value>
auto parse_flag(const char* flag, const Parse& parse, const Value& value) try {
  return parse(value);
} catch (const UsageError& error) {
  throw UsageError(std::string(flag) + ": " + error.what());
}

inline client::CacheSettings cache_settings(const std::optional<std::string>& url) {
  client::CacheSettings settings = client::CacheSettings::from_environment();
  if (url) settings.url = url;
  return settings;
}

}  // namespace stoker::cli
