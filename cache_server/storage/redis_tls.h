#pragma once

#include <filesystem>
#include <memory>
#include <string>

struct redisContext;
struct ssl_ctx_st;

namespace stoker::cache_server {

// TLS under hiredis, through its hooks for reading and writing. Its own TLS library is optional,
// and conda-forge does not build it. Thread-safe.
class RedisTls {
 public:
  // An empty path means the system's authorities. Throws `Error`.
  explicit RedisTls(const std::filesystem::path& ca_file);

  // Shakes hands, and checks that the certificate is for `host`. A failure is left in `context`.
  void start(redisContext& context, const std::string& host) const;

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> settings_;
};

}  // namespace stoker::cache_server
