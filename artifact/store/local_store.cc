#include "artifact/store/local_store.h"

#include <chrono>
#include <utility>

namespace stoker::artifact {
namespace {

constexpr StoreFormat kFormat{.kind = "local", .version = 1};
constexpr std::string_view kEntriesFolder = "entries";
// A live writer holds a staged file for microseconds.
constexpr std::chrono::minutes kLeftoverAge{10};

}  // namespace

LocalStore::LocalStore(std::filesystem::path directory)
    : directory_(std::move(directory), kFormat) {}

CacheEntries LocalStore::get(std::span<const Digest> keys) { return unpack(read(keys)); }

void LocalStore::put(const CacheEntries& entries) { write(pack(entries)); }

Batch LocalStore::read(std::span<const Digest> keys) const {
  directory_.check_format();
  Entries entries;
  for (const Digest& key : keys) {
    const auto record = read_stored_file(directory_.path_of(kEntriesFolder, key));
    if (!record) continue;
    if (auto entry = decode_stored_entry(key, *record)) entries.emplace(key, std::move(*entry));
  }
  return gather(std::move(entries), [&](const Digest& digest) {
    return read_stored_file(directory_.blob_path(digest));
  });
}

void LocalStore::write(const Batch& batch) const {
  directory_.claim();
  directory_.remove_leftovers(kLeftoverAge);
  // Comparing the bytes, rather than asking whether the file exists, is what repairs damage.
  const auto store = [&](const std::filesystem::path& path, const std::string& contents) {
    if (read_stored_file(path) != contents) directory_.stage(contents).publish(path);
  };
  // Blobs go first, so that a reader never finds an entry ahead of them.
  for (const auto& [digest, frame] : batch.frames) store(directory_.blob_path(digest), frame);
  for (const auto& [key, entry] : batch.entries) {
    store(directory_.path_of(kEntriesFolder, key), encode_entry(key, entry));
  }
}

}  // namespace stoker::artifact
