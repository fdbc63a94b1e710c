#pragma once

#include <filesystem>
#include <mutex>

#include "artifact/store/store_directory.h"
#include "artifact/store/store_file.h"
#include "cache_server/storage/sqlite_index.h"
#include "cache_server/storage/storage.h"

namespace stoker::cache_server {

// Blobs as files and entries in SQLite, in a directory that one server has to itself.
class DiskStorage : public Storage {
 public:
  // Creates the directory if need be. Throws `Error` if it is in use, or holds another format.
  explicit DiskStorage(const std::filesystem::path& directory);

  artifact::Entries find(std::span<const artifact::Digest> keys) override;
  std::optional<std::string> read_blob(const artifact::Digest& digest) override;
  std::vector<artifact::Digest> commit(artifact::Batch upload) override;
  void check_ready() override;

 private:
  class Lock {
   public:
    explicit Lock(const artifact::StoreDirectory& directory);

   private:
    artifact::FileDescriptor file_;
  };

  bool is_sound(const artifact::Entry& entry);
  void write_blobs(const artifact::Batch& upload, std::vector<std::filesystem::path>& created);

  artifact::StoreDirectory directory_;
  Lock lock_;
  SqliteIndex index_;
  // Commits take turns, so that two results for one key cannot both be accepted, and undoing one
  // upload cannot remove a blob that another relies on.
  std::mutex commit_mutex_;
};

}  // namespace stoker::cache_server
