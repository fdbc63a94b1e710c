#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::cache_server {

struct RedisHost {
  std::string name;
  int port = 0;

  std::string to_string() const { return name + ":" + std::to_string(port); }
};

struct RedisAddress {
  std::vector<RedisHost> hosts;  // The server, or the Sentinels.
  std::string master_name;       // Empty without Sentinel.
  std::string user;
  std::string password;
  int database = 0;
  bool uses_tls = false;
  std::filesystem::path ca_file;  // Empty for the system's authorities.

  // redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or
  // redis[s]+sentinel://[[USER]:PASSWORD@]HOST[:PORT],.../MASTER[/DATABASE]. Throws `UsageError`.
  static RedisAddress parse(std::string_view url);
};

}  // namespace stoker::cache_server
