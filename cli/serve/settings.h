#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <span>
#include <string>

#include "cache_server/cache_server.h"

namespace stoker::cli {

struct ServeSettings {
  cache_server::ServerSettings server;
  bool allows_anonymous = false;
  std::chrono::milliseconds drain_time{0};
  std::filesystem::path redis_password_file;
  std::filesystem::path redis_ca_file;
};

// Each is both a flag of `stoker serve` and a line of its settings file.
struct ServeOption {
  const char* name;
  std::string_view kind;  // "SIZE", for the help. Empty for a switch.
  const char* help;
  void (*apply)(ServeSettings&, const std::string& value);
};

std::span<const ServeOption> serve_options();

struct ServeArguments {
  std::filesystem::path settings_file;
  std::map<std::string, std::string> flags;  // By option name. They win over the file.
};

// Throws `UsageError`, naming the flag or the line.
ServeSettings resolve_settings(const ServeArguments& arguments);

}  // namespace stoker::cli
