#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "artifact/release/signed_release.h"
#include "cache_server/releases/turn.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

// The releases of one namespace. Their blobs are ordinary items, shared with the cache's entries.
//
// A tag is nothing but a pin whose first item is the manifest. One record thus says both where the
// tag points and what eviction must spare, and no crash or race can set the two apart.
//
// Methods throw `http::Refusal` for what the caller got wrong, and otherwise as `Storage` does.
class Releases {
 public:
  using Reference = artifact::ReleaseReference;

  Releases(Storage& storage, std::string_view space) : storage_(storage), space_(space) {}

  // The envelope of a `SignedRelease`, which is not checked here.
  artifact::Batch get(const Reference& reference);
  // Refuses one that lacks a blob. Adds its signatures to those of an earlier push, and points its
  // tag at it. Returns where that pointed before.
  std::optional<artifact::Digest> publish(const artifact::SignedRelease& release);
  // A tag, and with its last one the release. By digest, only a release that has none.
  void remove(const Reference& reference);
  // JSON, the newest first. An empty name means all.
  std::string list(const std::string& name);

  // Keeps a release as a tag would, but unseen. A holder has one release of each name.
  void hold(const Reference& reference, const std::string& holder);
  void let_go(const std::string& name, const std::string& holder);

 private:
  Turn take_turn(const std::string& name);
  std::string record_name(const std::string& name, const std::string& leaf) const;
  Names items_of(const artifact::SignedRelease& release) const;
  std::optional<artifact::Digest> resolve(const Reference& reference);
  // What the tags and holds of a name point at.
  std::map<std::string, artifact::Digest> pins_of(const std::string& name);
  [[noreturn]] void refuse_unknown(const Reference& reference);

  Storage& storage_;
  std::string space_;
};

}  // namespace stoker::cache_server
