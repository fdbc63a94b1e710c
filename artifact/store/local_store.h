#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "artifact/store/batch.h"
#include "artifact/store/local_eviction.h"
#include "artifact/store/store_directory.h"

namespace stoker::artifact {

// The cache in a user's directory. Any number of threads and processes may share it without locks:
// files appear whole, by renaming. Nothing is synced, since whatever a power cut damages fails its
// check and is a miss.
//
// Methods throw `Error` for another kind or version of store, or if they cannot write. Reading
// works on a read-only directory.
class LocalStore {
 public:
  static constexpr uint64_t kDefaultMaxBytes = uint64_t{5} << 30;

  // Entries of one `scope` are hidden from every other. Their blobs and the limit are shared.
  explicit LocalStore(std::filesystem::path directory, uint64_t max_bytes = kDefaultMaxBytes,
                      const std::string& scope = "");

  CacheEntries get(std::span<const Digest> keys) const;
  void put(const CacheEntries& entries) const;

  // The same, for moving entries between stores. `read` leaves checking the blobs to `unpack`.
  Batch read(std::span<const Digest> keys) const;
  void write(const Batch& batch) const;

  LocalUsage usage() const;
  // Removes the least recently used entries and releases, until all but the pinned fit in
  // `max_bytes`.
  LocalUsage trim(uint64_t max_bytes) const;

  uint64_t max_bytes() const { return max_bytes_; }
  const std::filesystem::path& directory() const { return directory_.root(); }
  const StoreDirectory& layout() const { return directory_; }

 private:
  StoreDirectory directory_;
  uint64_t max_bytes_;
  std::string entries_folder_;
};

}  // namespace stoker::artifact
