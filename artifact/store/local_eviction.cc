#include "artifact/store/local_eviction.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "artifact/store/entry.h"

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;

struct StoredFile {
  fs::path path;
  Digest name;
  uint64_t space = 0;
  fs::file_time_type used;
};

// Only files that are named by a digest are the store's. Any of them may vanish meanwhile.
std::vector<StoredFile> files_in(const StoreDirectory& directory, std::string_view folder_prefix) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (const fs::directory_entry& folder : fs::directory_iterator(directory.root(), error)) {
    if (!folder.path().filename().string().starts_with(folder_prefix)) continue;
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder, error)) {
      const std::optional<Digest> name = Digest::from_hex(file.path().filename().string());
      const uint64_t size = file.file_size(error);
      if (!name || error) continue;
      files.push_back({file.path(), *name, space_on_disk(size), file.last_write_time(error)});
    }
  }
  return files;
}

// `update` gets nothing if the store has no tally yet.
uint64_t update_tally(const StoreDirectory& directory,
                      const std::function<uint64_t(std::optional<uint64_t>)>& update) {
  const fs::path path = directory.root() / "SIZE";
  const FileDescriptor file(path, O_RDWR | O_CREAT);
  if (!file) throw_file_error("write", path);
  // Not waited for: a stopped process must not hold up every build, and an estimate may slip.
  for (int tries = 0; tries < 50 && flock(file.get(), LOCK_EX | LOCK_NB) != 0; ++tries) usleep(200);
  uint64_t bytes = 0;
  const bool is_known = pread(file.get(), &bytes, sizeof bytes, 0) == sizeof bytes;
  bytes = update(is_known ? std::optional(bytes) : std::nullopt);
  if (pwrite(file.get(), &bytes, sizeof bytes, 0) < 0) throw_file_error("write", path);
  return bytes;
}

}  // namespace

LocalUsage measure(const StoreDirectory& directory) {
  const std::vector<StoredFile> entries = files_in(directory, kEntriesFolder);
  const std::vector<StoredFile> blobs = files_in(directory, "blobs");
  LocalUsage usage{.entries = entries.size(), .blobs = blobs.size()};
  for (const StoredFile& file : entries) usage.bytes += file.space;
  for (const StoredFile& file : blobs) usage.bytes += file.space;
  return usage;
}

LocalUsage evict(const StoreDirectory& directory, uint64_t max_bytes) {
  std::vector<StoredFile> entries = files_in(directory, kEntriesFolder);
  std::ranges::sort(entries, std::greater(), &StoredFile::used);
  std::map<Digest, StoredFile> unclaimed;
  for (StoredFile& blob : files_in(directory, "blobs")) unclaimed.emplace(blob.name, blob);

  std::error_code ignored;
  std::set<Digest> released;
  uint64_t bytes = 0;
  for (const StoredFile& file : entries) {
    const auto entry = decode_stored_entry(file.name, read_stored_file(file.path).value_or(""));
    std::set<Digest> own;
    uint64_t space = file.space;
    for (const BlobRef& blob : entry.value_or(Entry())) {
      const auto found = unclaimed.find(blob.digest);
      if (found != unclaimed.end() && own.insert(blob.digest).second) space += found->second.space;
    }
    if (entry && bytes + space <= max_bytes) {
      bytes += space;
      for (const Digest& digest : own) unclaimed.erase(digest);
    } else {
      fs::remove(file.path, ignored);
      released.merge(own);
    }
  }
  const auto cutoff = fs::file_time_type::clock::now() - kLeftoverAge;
  for (const auto& [digest, blob] : unclaimed) {
    if (released.contains(digest) || blob.used < cutoff) fs::remove(blob.path, ignored);
  }
  directory.remove_leftovers(kLeftoverAge);

  const LocalUsage left = measure(directory);
  update_tally(directory, [&](std::optional<uint64_t>) { return left.bytes; });
  return left;
}

uint64_t add_to_tally(const StoreDirectory& directory, uint64_t bytes) {
  return update_tally(directory, [&](std::optional<uint64_t> tally) {
    return tally ? *tally + bytes : measure(directory).bytes;
  });
}

}  // namespace stoker::artifact
