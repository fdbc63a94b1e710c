#include "cache_server/storage/disk_storage.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <system_error>
#include <utility>

#include "artifact/error.h"

namespace stoker::cache_server {
namespace {

namespace fs = std::filesystem;
using artifact::Batch;
using artifact::BlobRef;
using artifact::Digest;
using artifact::Entries;

constexpr artifact::StoreFormat kFormat{.kind = "server", .version = 1};
constexpr std::string_view kIndexFile = "index.sqlite";

bool is_present(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

artifact::StoreDirectory claimed_directory(const fs::path& root) {
  artifact::StoreDirectory directory(root, kFormat);
  directory.claim();
  return directory;
}

}  // namespace

DiskStorage::Lock::Lock(const artifact::StoreDirectory& directory)
    : file_(directory.root() / "LOCK", O_RDWR | O_CREAT) {
  if (file_ && flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) artifact::throw_file_error("lock", directory.root());
  throw Error("another server is using " + directory.root().string() +
              "; stop it or choose another directory");
}

DiskStorage::DiskStorage(const fs::path& directory)
    : directory_(claimed_directory(fs::absolute(directory))),
      lock_(directory_),
      index_(directory_.root() / kIndexFile) {
  directory_.remove_leftovers(std::chrono::seconds(0));
  directory_.sync();
}

Entries DiskStorage::find(std::span<const Digest> keys) {
  Entries entries = index_.find(keys);
  std::erase_if(entries, [&](const auto& found) {
    return !std::ranges::all_of(found.second, [&](const BlobRef& blob) {
      return is_present(directory_.blob_path(blob.digest));
    });
  });
  return entries;
}

std::optional<std::string> DiskStorage::read_blob(const Digest& digest) {
  return artifact::read_stored_file(directory_.blob_path(digest));
}

std::vector<Digest> DiskStorage::commit(Batch upload) {
  const std::scoped_lock lock(commit_mutex_);
  const Entries existing = index_.find(keys_of(upload.entries));
  std::vector<Digest> accepted;
  std::vector<Digest> conflicts;
  Entries changed;
  for (const auto& [key, entry] : upload.entries) {
    const auto old = existing.find(key);
    const bool differs = old != existing.end() && old->second != entry;
    // A first result that can no longer be served must not block its key for ever.
    if (differs && is_sound(old->second)) {
      conflicts.push_back(key);
      continue;
    }
    accepted.push_back(key);
    if (differs || old == existing.end()) changed.emplace(key, entry);
  }

  std::vector<fs::path> created;
  try {
    // Blobs reach the disk before the index names them.
    write_blobs(subset(std::move(upload), accepted), created);
    index_.put(changed);
  } catch (...) {
    for (const fs::path& path : created) unlink(path.c_str());
    throw;
  }
  return conflicts;
}

void DiskStorage::check_ready() {
  const Digest any_key;
  index_.find({&any_key, 1});
  // An open database goes on answering after its directory has gone.
  const fs::path index = directory_.root() / kIndexFile;
  if (access(index.c_str(), R_OK) != 0) artifact::throw_file_error("read", index);
}

bool DiskStorage::is_sound(const artifact::Entry& entry) {
  return std::ranges::all_of(entry, [&](const BlobRef& blob) {
    const std::optional<std::string> frame = read_blob(blob.digest);
    return frame && open_blob(blob, *frame);
  });
}

void DiskStorage::write_blobs(const Batch& upload, std::vector<fs::path>& created) {
  std::vector<std::pair<artifact::StagedFile, fs::path>> staged;
  std::set<fs::path> folders;
  for (const auto& [digest, frame] : upload.frames) {
    const fs::path path = directory_.blob_path(digest);
    // Also for a blob that is there: a server that was killed may not have synced its name.
    folders.insert(path.parent_path());
    folders.insert(path.parent_path().parent_path());
    if (read_blob(digest) == frame) continue;
    staged.emplace_back(directory_.stage(frame), path).first.start_sync();
  }
  for (const auto& [file, path] : staged) file.sync();
  for (auto& [file, path] : staged) {
    if (!is_present(path)) created.push_back(path);
    file.publish(path);
  }
  folders.insert(directory_.root());
  for (const fs::path& folder : folders) artifact::sync_path(folder);
}

}  // namespace stoker::cache_server
