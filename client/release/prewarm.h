#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "artifact/release/reference.h"
#include "client/cache/open_cache.h"
#include "client/release/failure.h"
#include "client/release/gpus.h"
#include "client/release/local_space.h"
#include "client/release/progress.h"

namespace stoker::client {

struct PrewarmOptions {
  std::vector<Gpu> gpus;           // With none, every architecture is fetched.
  std::string holder = "prewarm";  // Of the pin.
  // For the whole local store. What is not pinned is evicted to make room.
  std::optional<uint64_t> disk_limit;
  OnProgress on_progress;
};

struct Prewarmed {
  artifact::ReleaseReference reference;  // With its namespace and digest.
  std::vector<std::string> models;
  // There were GPUs, and each of them has loaded every kernel. Otherwise it is only fetched.
  bool is_verified = false;
  Progress transferred;
};

// Makes the local store hold all that these GPUs need of a release, checked. Then pins it, and
// points the reference's tag at it for offline use. A tag is resolved by the server, unless the
// reference has a digest too: then a release that is already whole here costs no request.
//
// Throws an `Error`, whose kind `failure_of` tells. Pins and tags are then as they were, and the
// next call goes on from what has arrived.
Prewarmed prewarm(const artifact::ReleaseReference& reference, const CacheSettings& settings,
                  const PrewarmOptions& options);

// Whether every file is there that these GPUs need, and the tag points at the release. It reads
// only the manifest, so it notices a wiped store and not a damaged one.
bool is_prewarmed(const artifact::ReleaseReference& reference, const CacheSettings& settings,
                  const std::vector<Gpu>& gpus);

}  // namespace stoker::client
