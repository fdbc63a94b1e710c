#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "client/cache/server_url.h"

namespace stoker::client {

// How long a server may keep its client waiting, over all requests together. A limit on each
// request would let a slow server cost it many times over, and would cut off a large, healthy
// transfer. So waiting spends a balance, and requests and bytes earn it back.
struct Patience {
  std::chrono::milliseconds balance{4000};
  std::chrono::milliseconds per_request{250};
  std::chrono::milliseconds per_mebibyte{500};
};

struct HttpResponse {
  long status = 0;
  std::string content_type;
  std::string body;
};

// Requests to one server, over one connection that is kept open. Redirects are not followed.
class HttpClient {
 public:
  // An empty token sends no Authorization header, and an empty `ca_file` trusts the system's
  // authorities.
  HttpClient(ServerUrl url, const std::string& token, Patience patience = {},
             const std::filesystem::path& ca_file = {});
  ~HttpClient();

  // Throws `Error`, naming the cause, unless a whole response arrives in time and before `stop`.
  HttpResponse send(const char* method, std::string_view path, std::string_view body = {},
                    const std::stop_token& stop = {});

 private:
  struct Handles;

  void transfer(const std::stop_token& stop);
  uint64_t bytes_moved() const;

  ServerUrl url_;
  Patience patience_;
  std::chrono::steady_clock::duration balance_;
  std::unique_ptr<Handles> curl_;
};

}  // namespace stoker::client
