#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

#include "cache_server/api/options.h"
#include "cache_server/http/server.h"
#include "cache_server/storage/backends.h"

namespace stoker::cache_server {

struct ServerSettings {
  BackendSettings backends;
  uint64_t hot_bytes = 256 << 20;
  std::filesystem::path tokens_file;  // Without one, everybody may do everything.
  http::Address address{.ip = "127.0.0.1", .port = 7878};
  http::ServerOptions http;
  ApiOptions api;
};

// A whole server, on its own threads from construction to destruction.
class CacheServer {
 public:
  // Throws `Error` if it cannot use its directory, its files or its address.
  CacheServer(const ServerSettings& settings, FILE* log);
  // Lets the requests in progress finish.
  ~CacheServer();

  http::Address address() const;
  std::string url() const;

  // Reads the tokens and the certificate again. A mistake in them is logged, and changes nothing.
  void reload();
  // Fails /readyz from now on, so that a load balancer can stop sending requests.
  void announce_stop();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace stoker::cache_server
