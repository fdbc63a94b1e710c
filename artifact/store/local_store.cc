#include "artifact/store/local_store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

namespace stoker::artifact {
namespace {

constexpr StoreFormat kFormat{.kind = "local", .version = 1};

}  // namespace

LocalStore::LocalStore(std::filesystem::path directory, uint64_t max_bytes,
                       const std::string& scope)
    : directory_(std::move(directory), kFormat),
      max_bytes_(max_bytes),
      entries_folder_(std::string(kEntriesFolder) + (scope.empty() ? "" : "-" + scope)) {}

CacheEntries LocalStore::get(std::span<const Digest> keys) const { return unpack(read(keys)); }

void LocalStore::put(const CacheEntries& entries) const { write(pack(entries)); }

Batch LocalStore::read(std::span<const Digest> keys) const {
  directory_.check_format();
  Entries entries;
  for (const Digest& key : keys) {
    const std::filesystem::path path = directory_.path_of(entries_folder_, key);
    const auto record = read_stored_file(path);
    if (!record) continue;
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Marks it used, unless the store is read-only.
    if (auto entry = decode_stored_entry(key, *record)) entries.emplace(key, std::move(*entry));
  }
  return gather(std::move(entries), [&](const Digest& digest) {
    return read_stored_file(directory_.blob_path(digest));
  });
}

void LocalStore::write(const Batch& batch) const {
  directory_.claim();
  directory_.remove_leftovers(kLeftoverAge);
  uint64_t added = 0;
  // Comparing the bytes, rather than asking whether the file exists, is what repairs damage.
  const auto store = [&](const std::filesystem::path& path, const std::string& contents) {
    if (read_stored_file(path) == contents) return;
    directory_.stage(contents).publish(path);
    added += space_on_disk(contents.size());
  };
  // Blobs go first, so that a reader never finds an entry ahead of them.
  for (const auto& [digest, frame] : batch.frames) store(directory_.blob_path(digest), frame);
  for (const auto& [key, entry] : batch.entries) {
    store(directory_.path_of(entries_folder_, key), encode_entry(key, entry));
  }
  // Going a tenth below the limit spares the next builds the walk through every file.
  if (added > 0 && add_to_tally(directory_, added) > max_bytes_) trim(max_bytes_ / 10 * 9);
}

LocalUsage LocalStore::usage() const {
  directory_.check_format();
  return measure(directory_);
}

LocalUsage LocalStore::trim(uint64_t max_bytes) const {
  // Without the file, this may be any folder that a user has named by mistake.
  return directory_.has_format_file() ? evict(directory_, max_bytes) : LocalUsage();
}

}  // namespace stoker::artifact
