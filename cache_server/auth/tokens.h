#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "artifact/digest.h"

namespace stoker::cache_server {

enum class Permission : uint8_t {
  kRead,
  kWrite,
  // Nothing checks an action result, so whoever writes one decides what other people build.
  kBazel,
  kAgent,   // Reports a node's state.
  kDeploy,  // Says what nodes should hold.
  kAdmin,
};

std::string_view name_of(Permission permission);

// What one token may do.
struct Grant {
  static constexpr std::string_view kEveryNamespace = "*";

  std::string name;
  std::set<Permission> permissions;
  std::set<std::string, std::less<>> namespaces;

  // Takes comma-separated lists. Throws `UsageError`.
  static Grant parse(std::string_view name, std::string_view roles, std::string_view namespaces);

  bool allows(Permission permission, std::string_view space) const;
};

// Makes a token, appends its hash to the file, and returns it. Throws `Error` if the name is taken.
std::string add_token(const std::filesystem::path& file, std::string_view name,
                      std::string_view roles, std::string_view namespaces);

// A tokens file: "NAME ROLES NAMESPACES sha256:HASH" on each line. Thread-safe.
class Tokens {
 public:
  // With an empty path, everybody may do everything. Throws `Error`, naming the line.
  explicit Tokens(std::filesystem::path file);

  // Returns whether anything changed. After a throw, the earlier tokens still hold.
  bool reload();

  // For an Authorization header: a bearer token, or Basic with the token as the password. Null if
  // it has no known token. Never blocks.
  std::shared_ptr<const Grant> find(std::string_view authorization) const;

 private:
  std::filesystem::path file_;
  std::shared_ptr<const Grant> anonymous_;
  mutable std::mutex mutex_;
  std::string text_;
  std::map<artifact::Digest, std::shared_ptr<const Grant>> by_hash_;
};

}  // namespace stoker::cache_server
