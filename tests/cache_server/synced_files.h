#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace stoker::test {

// A file layer that drops unsynced writes. It stands in for `fsync` and `fdatasync` in the whole
// program, SQLite included, and remembers what each call has made safe: a file's bytes, or a
// folder's names. Only one may exist, and only one thread may sync.
class SyncedFiles {
 public:
  enum class Names : uint8_t {
    kSynced,
    kAll,  // A file system may also keep a name, and lose the bytes behind it.
  };

  // `before_sync` is called at each moment that a cut could strike.
  SyncedFiles(std::filesystem::path root, std::function<void()> before_sync);
  SyncedFiles(const SyncedFiles&) = delete;
  SyncedFiles& operator=(const SyncedFiles&) = delete;
  ~SyncedFiles();

  // Writes what a power cut would leave of the root now.
  void cut_power(const std::filesystem::path& copy, Names names) const;

  void on_sync(int descriptor);

 private:
  // Inode numbers are reused, but not at the same instant.
  using FileId = std::tuple<uint64_t, int64_t, uint32_t>;
  struct Child {
    FileId id;
    bool is_folder;
  };
  using Listing = std::map<std::string, Child>;

  static FileId id_of(const std::filesystem::path& path);
  static Listing list(const std::filesystem::path& folder);
  void copy_folder(const FileId& id, const std::filesystem::path& from,
                   const std::filesystem::path& to, Names names) const;

  std::filesystem::path root_;
  std::function<void()> before_sync_;
  bool is_busy_ = false;
  std::map<FileId, std::string> bytes_;
  std::map<FileId, Listing> listings_;
};

}  // namespace stoker::test
