#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/digest.h"
#include "artifact/store/batch.h"
#include "client/cache/http_client.h"
#include "client/cache/server_url.h"

namespace stoker::client {

// The server's API. Each method is one round trip, and throws `Error` with the cause if it fails.
class ServerClient {
 public:
  // An empty path means no token. A token that cannot be read fails the requests, not this.
  ServerClient(const ServerUrl& url, const std::filesystem::path& token_file,
               Patience patience = {});

  // The entries that the server has, with their blobs not yet checked.
  artifact::Batch lookup(std::span<const artifact::Digest> keys);
  // The keys that the server lacks.
  std::vector<artifact::Digest> missing(std::span<const artifact::Digest> keys);
  // Returns the keys for which the server keeps a different result.
  std::vector<artifact::Digest> upload(const artifact::Batch& batch);

  const std::string& url() const { return url_; }

 private:
  std::string call(const char* method, std::string_view path, std::string_view body);

  std::string url_;
  // Starting libcurl takes 4 ms, which the caller can spend on working out its keys.
  std::shared_future<std::unique_ptr<HttpClient>> http_;
};

}  // namespace stoker::client
