#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/release/signed_release.h"
#include "client/cache/open_cache.h"
#include "client/release/failure.h"

namespace stoker::client {

// Fills in the namespace, if the reference has none: that of the server's URL, or the default.
artifact::ReleaseReference qualified(artifact::ReleaseReference reference,
                                     const CacheSettings& settings);

// Throws `ReleaseError` if the settings name trusted keys, and none of them has signed it.
void require_trusted(const artifact::SignedRelease& release, const CacheSettings& settings);

// Adds the settings' signature, if they name a signing key.
void sign(artifact::SignedRelease& release, const CacheSettings& settings);

// Compressed blobs, by digest.
using Frames = std::map<artifact::Digest, std::string>;

// The releases in one namespace of a server, over one connection. One thread may use it at a time.
// Methods try a few times while the network or the server fails, and then throw `ReleaseError`.
class Registry {
 public:
  using Digests = std::span<const artifact::Digest>;

  // An empty `space` is that of the URL. Throws `UsageError` if there is no URL, or if
  // STOKER_OFFLINE is set.
  Registry(const CacheSettings& settings, const std::string& space);
  // Whether there is a server that may be asked.
  static bool is_available(const CacheSettings& settings);

  // For a caller that can do without an answer: one try, and a short wait.
  void be_impatient();

  // Resolves a tag and reads the release, in one request. Leaves trust to `require_trusted`.
  artifact::SignedRelease get(const artifact::ReleaseReference& reference);
  // Its blobs must all be there. Points its tag at it, and returns where that pointed before.
  std::optional<artifact::Digest> publish(const artifact::SignedRelease& release);
  void remove(const artifact::ReleaseReference& reference);
  // JSON. An empty name means all.
  std::string list(const std::string& name);

  std::vector<artifact::Digest> missing(Digests blobs);
  // Has the server hash its copy, and drop it if it is damaged, so that a push replaces it.
  void report_damaged(const artifact::Digest& blob);
  void upload(Frames frames);
  // Not yet checked. Leaves out those that the server lacks.
  Frames download(Digests blobs);

 private:
  std::string call(const char* method, const std::string& path, std::string_view body = {});

  template <typename Decode>
  auto decoded(const Decode& decode) const;

  ServerUrl url_;
  ServerAccess access_;
  Patience patience_;
  int attempts_;
  std::unique_ptr<ServerClient> server_;
};

}  // namespace stoker::client
