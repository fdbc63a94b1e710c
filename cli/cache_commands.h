#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// The commands that look after a local store or a server.
namespace stoker::cli {

struct CacheArguments {
  std::optional<std::string> url;
  bool json = false;
  std::optional<std::string> max_size;  // gc
  std::vector<std::string> keys;        // pin, purge
  std::string name;                     // pin
  bool remove = false;                  // pin
};

void show_statistics(const CacheArguments& arguments);
void collect_garbage(const CacheArguments& arguments);
void pin(const CacheArguments& arguments);
void purge(const CacheArguments& arguments);

struct TokenArguments {
  std::string name;
  std::filesystem::path file;
  std::string roles;
  std::string namespaces = "default";
};

void add_token(const TokenArguments& arguments);

}  // namespace stoker::cli
