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
#include "artifact/store/local_releases.h"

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

// An entry or a release: a file that lists others.
struct Owner {
  StoredFile file;
  std::optional<std::set<fs::path>> parts;  // Nothing if it is damaged.
  bool is_kept = false;
};

std::vector<Owner> entries_in(const StoreDirectory& directory) {
  std::vector<Owner> owners;
  for (const StoredFile& file : files_in(directory, kEntriesFolder)) {
    Owner& owner = owners.emplace_back(Owner{file});
    const auto entry = decode_stored_entry(file.name, read_stored_file(file.path).value_or(""));
    if (!entry) continue;
    std::set<fs::path>& parts = owner.parts.emplace();
    for (const BlobRef& blob : *entry) parts.insert(directory.blob_path(blob.digest));
  }
  return owners;
}

std::vector<Owner> releases_in(const StoreDirectory& directory) {
  const LocalReleases releases(directory);
  std::vector<Owner> owners;
  for (const StoredFile& file : files_in(directory, LocalReleases::kManifestsFolder)) {
    Owner& owner = owners.emplace_back(Owner{file});
    if (const std::optional<SignedRelease> release = releases.read(file.path)) {
      owner.parts = releases.paths_of(release->release);
      owner.is_kept = releases.is_kept(release->reference);
    }
  }
  return owners;
}

// Blobs, weights and the folders that name the weights.
std::map<fs::path, StoredFile> parts_in(const StoreDirectory& directory) {
  std::map<fs::path, StoredFile> parts;
  for (const std::string_view folder : {std::string_view("blobs"), LocalReleases::kWeightsFolder}) {
    for (const StoredFile& file : files_in(directory, folder)) parts.emplace(file.path, file);
  }
  std::error_code error;
  for (const fs::directory_entry& folder :
       fs::directory_iterator(directory.root() / LocalReleases::kCheckpointsFolder, error)) {
    if (const auto name = Digest::from_hex(folder.path().filename().string())) {
      parts.emplace(folder, StoredFile{folder, *name, 0, folder.last_write_time(error)});
    }
  }
  return parts;
}

// What an owner takes up, besides what others have claimed.
uint64_t space_of(const Owner& owner, const std::map<fs::path, StoredFile>& unclaimed) {
  uint64_t space = owner.file.space;
  if (!owner.parts) return space;
  for (const fs::path& path : *owner.parts) {
    if (const auto part = unclaimed.find(path); part != unclaimed.end())
      space += part->second.space;
  }
  return space;
}

void claim(const Owner& owner, std::map<fs::path, StoredFile>& unclaimed) {
  if (!owner.parts) return;
  for (const fs::path& path : *owner.parts) unclaimed.erase(path);
}

}  // namespace

LocalUsage measure(const StoreDirectory& directory) {
  const std::vector<StoredFile> entries = files_in(directory, kEntriesFolder);
  std::map<fs::path, StoredFile> parts = parts_in(directory);
  LocalUsage usage{.entries = entries.size()};
  for (const StoredFile& file : entries) usage.bytes += file.space;
  for (const auto& [path, file] : parts) {
    usage.bytes += file.space;
    if (file.space > 0) ++usage.blobs;
  }
  for (const Owner& release : releases_in(directory)) {
    usage.bytes += release.file.space;
    if (!release.is_kept) continue;
    usage.pinned_bytes += space_of(release, parts);
    claim(release, parts);
  }
  return usage;
}

LocalUsage evict(const StoreDirectory& directory, uint64_t max_bytes) {
  const LocalReleases::Hold under_way = LocalReleases(directory).begin_eviction();
  // A release is stored ahead of its parts, so in this order none of them seems to have no owner.
  std::map<fs::path, StoredFile> unclaimed = parts_in(directory);
  std::vector<Owner> owners = entries_in(directory);
  std::ranges::move(releases_in(directory), std::back_inserter(owners));
  std::ranges::sort(owners, std::greater(),
                    [](const Owner& owner) { return std::pair(owner.is_kept, owner.file.used); });

  std::error_code ignored;
  std::set<fs::path> released;
  uint64_t bytes = 0;
  for (Owner& owner : owners) {
    const uint64_t space = owner.is_kept ? 0 : space_of(owner, unclaimed);
    if (owner.parts && bytes + space <= max_bytes) {
      bytes += space;
      claim(owner, unclaimed);
    } else {
      fs::remove(owner.file.path, ignored);
      if (owner.parts) released.merge(*owner.parts);
    }
  }
  const auto cutoff = fs::file_time_type::clock::now() - kLeftoverAge;
  for (const auto& [path, part] : unclaimed) {
    if (released.contains(path) || part.used < cutoff) fs::remove_all(path, ignored);
  }
  directory.remove_leftovers(kLeftoverAge);

  const LocalUsage left = measure(directory);
  update_tally(directory, [&](std::optional<uint64_t>) { return left.bytes - left.pinned_bytes; });
  return left;
}

uint64_t add_to_tally(const StoreDirectory& directory, uint64_t bytes) {
  return update_tally(directory, [&](std::optional<uint64_t> tally) {
    if (tally) return *tally + bytes;
    const LocalUsage usage = measure(directory);
    return usage.bytes - usage.pinned_bytes;
  });
}

}  // namespace stoker::artifact
