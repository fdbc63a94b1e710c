#include "client/release/local_space.h"

#include <fmt/format.h>

#include <algorithm>

#include "artifact/store/settings_text.h"
#include "client/release/failure.h"

namespace stoker::client {
namespace {

using artifact::format_size;

artifact::LocalStore local_store(const CacheSettings& settings) {
  if (!settings.directory || settings.directory->empty()) {
    throw Error("releases are kept in the local store, and there is none. Set STOKER_CACHE_DIR.");
  }
  return artifact::LocalStore(*settings.directory, settings.max_local_bytes);
}

}  // namespace

artifact::LocalReleases local_releases(const CacheSettings& settings) {
  return artifact::LocalReleases(local_store(settings).layout());
}

void make_room(const CacheSettings& settings, uint64_t bytes, std::optional<uint64_t> disk_limit) {
  if (bytes == 0) return;
  const artifact::LocalStore store = local_store(settings);
  const artifact::LocalUsage usage = store.usage();
  const uint64_t on_disk = usage.bytes + std::filesystem::space(store.directory()).available;
  const uint64_t room = std::min(on_disk, disk_limit.value_or(on_disk));
  if (usage.pinned_bytes + bytes > room) {
    throw ReleaseError(
        Failure::kDiskFull,
        fmt::format("no space: the release needs {} more in {}, but {} is {} and pinned releases "
                    "take {}. Make room, or unpin one with `stoker release delete --local`.",
                    format_size(bytes), store.directory().string(),
                    room < on_disk ? "the disk limit" : "its room on the disk", format_size(room),
                    format_size(usage.pinned_bytes)));
  }
  const uint64_t keep = std::min(store.max_bytes(), room - usage.pinned_bytes - bytes);
  if (usage.bytes - usage.pinned_bytes > keep) store.trim(keep);
}

}  // namespace stoker::client
