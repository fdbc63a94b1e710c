#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>

#include "artifact/digest.h"
#include "artifact/store/store_file.h"

namespace stoker::artifact {

// What a directory's FORMAT file says: "stoker KIND VERSION".
struct StoreFormat {
  std::string_view kind;
  int version;
};

// The part of the layout that the local store and the server's have in common.
class StoreDirectory {
 public:
  // Touches nothing on disk.
  StoreDirectory(std::filesystem::path root, StoreFormat format);

  // Throws `Error` if the directory holds another kind or version of store. Writes nothing.
  void check_format() const;
  // Checks, and says whether the directory is a store yet.
  bool has_format_file() const;
  // Checks, then creates the directory and its FORMAT file if they are absent or damaged.
  void claim() const;
  // Makes what `claim` created survive a power cut.
  void sync() const;

  const std::filesystem::path& root() const { return root_; }
  std::filesystem::path path_of(std::string_view folder, const Digest& name) const;
  std::filesystem::path blob_path(const Digest& digest) const { return path_of("blobs", digest); }

  StagedFile stage(std::string_view contents) const;
  // Removes the staged files of writers that died, and no other file.
  void remove_leftovers(std::chrono::seconds older_than) const;

 private:
  std::filesystem::path root_;
  StoreFormat format_;
};

}  // namespace stoker::artifact
