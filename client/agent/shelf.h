#pragma once

#include <functional>
#include <string>
#include <vector>

#include "artifact/fleet/messages.h"
#include "artifact/store/local_releases.h"
#include "client/cache/open_cache.h"

namespace stoker::client {

// The releases that an agent keeps in the local store: of each name the current one, and the one
// before it for a rollback. The pins are its only memory, so a restart forgets nothing.
class Shelf {
 public:
  using Reference = artifact::ReleaseReference;
  static constexpr const char* kHolder = "agent";

  // Throws `Error` if the settings name no local store.
  explicit Shelf(const CacheSettings& settings);

  // Makes `next` the current one. `fetch` must pin it for `kHolder`, or throw. If that is for want
  // of space, the release before the current one gives way, and `fetch` is called again.
  void advance_to(const Reference& next, const std::function<void()>& fetch) const;
  // Leaves all of that name to eviction.
  void let_go(const std::string& space, const std::string& name) const;

  // Whether it is still pinned and tagged, and has each file that these GPUs need. Reads no blob.
  bool holds(const Reference& reference, const std::vector<artifact::fleet::Gpus>& gpus) const;

 private:
  std::vector<Reference> pinned(const char* holder, const Reference& namesake) const;

  CacheSettings settings_;
  artifact::LocalReleases releases_;
};

}  // namespace stoker::client
