#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

namespace stoker::artifact {

// Unset and empty are the same.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

inline std::optional<std::filesystem::path> path_variable(const char* name) {
  return environment_variable(name);
}

// $XDG_CACHE_HOME or ~/.cache, if there is a home.
inline std::optional<std::filesystem::path> user_cache_folder() {
  // The XDG specification has a relative path ignored.
  if (auto base = path_variable("XDG_CACHE_HOME"); base && base->is_absolute()) return base;
  if (const auto home = path_variable("HOME")) return *home / ".cache";
  return std::nullopt;
}

}  // namespace stoker::artifact
