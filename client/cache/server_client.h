#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/digest.h"
#include "artifact/error.h"
#include "artifact/store/batch.h"
#include "artifact/store/model_note.h"
#include "client/cache/http_client.h"
#include "client/cache/server_url.h"

namespace stoker::client {

// The server answered, and said no.
class ServerRefusal : public Error {
 public:
  ServerRefusal(long status, const std::string& message) : Error(message), status_(status) {}
  long status() const { return status_; }

 private:
  long status_;
};

// Either may be empty. One that cannot be read fails the requests, not the constructor.
struct ServerAccess {
  std::filesystem::path token_file;
  std::filesystem::path ca_file;
};

// The server's API. Each method is one round trip, and throws `Error` with the cause if it fails.
class ServerClient {
 public:
  using Keys = std::span<const artifact::Digest>;

  ServerClient(const ServerUrl& url, const ServerAccess& access, Patience patience = {});

  // The entries that the server has, with their blobs and signatures not yet checked.
  artifact::Batch lookup(Keys keys);
  // The keys that the server lacks, or has without a signature by `signer`.
  std::vector<artifact::Digest> missing(Keys keys,
                                        const std::optional<artifact::PublicKey>& signer = {});
  // Holds up to `count` of the keys, the earliest first, and gives up any others among them.
  artifact::LeaseAnswer lease(Keys keys, size_t count);
  // Returns the keys for which the server keeps a different result.
  std::vector<artifact::Digest> upload(const artifact::Batch& batch);
  void describe(const artifact::ModelNote& note);

  // It needs no token.
  void require_ready() { call("GET", "/readyz"); }

  // These two return JSON.
  std::string statistics();
  std::string collect_garbage(std::optional<uint64_t> max_bytes);
  void pin(const std::string& name, Keys keys);
  void unpin(const std::string& name);
  void purge(const artifact::Digest& key);

  // Any other request. Returns the answer's body.
  std::string call(const char* method, std::string_view path, std::string_view body = {},
                   const std::stop_token& stop = {});

  const std::string& url() const { return url_; }

 private:
  std::string url_;
  std::string holder_;  // Its name in leases.
  // Starting libcurl takes 4 ms, which the caller can spend on working out its keys.
  std::shared_future<std::unique_ptr<HttpClient>> http_;
};

}  // namespace stoker::client
