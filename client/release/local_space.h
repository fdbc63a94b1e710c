#pragma once

#include <cstdint>
#include <optional>

#include "artifact/store/local_releases.h"
#include "client/cache/open_cache.h"

namespace stoker::client {

// Throws `Error` if the settings name no local store.
artifact::LocalReleases local_releases(const CacheSettings& settings);

// Evicts what is neither pinned nor held, until `bytes` more fit on the disk and in `disk_limit`.
// Throws `ReleaseError`, and evicts nothing, if they never would.
void make_room(const CacheSettings& settings, uint64_t bytes, std::optional<uint64_t> disk_limit);

}  // namespace stoker::client
