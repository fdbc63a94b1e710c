#pragma once

#include <filesystem>
#include <span>

#include "artifact/cache.h"
#include "artifact/store/batch.h"
#include "artifact/store/store_directory.h"

namespace stoker::artifact {

// The cache in a user's directory. Any number of threads and processes may share it without locks:
// files appear whole, by renaming. Nothing is synced, since whatever a power cut damages fails its
// check and is a miss.
//
// Methods throw `Error` for another kind or version of store, or if they cannot write. Reading
// writes nothing, so it works on a read-only directory.
class LocalStore : public Cache {
 public:
  explicit LocalStore(std::filesystem::path directory);

  CacheEntries get(std::span<const Digest> keys) override;
  void put(const CacheEntries& entries) override;

  // The same, for moving entries between stores. `read` leaves checking the blobs to `unpack`.
  Batch read(std::span<const Digest> keys) const;
  void write(const Batch& batch) const;

  const std::filesystem::path& directory() const { return directory_.root(); }

 private:
  StoreDirectory directory_;
};

}  // namespace stoker::artifact
