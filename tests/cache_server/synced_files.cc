#include "tests/cache_server/synced_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <utility>

#include "artifact/error.h"
#include "artifact/file.h"

namespace stoker::test {
namespace {

namespace fs = std::filesystem;

SyncedFiles* active = nullptr;

}  // namespace

SyncedFiles::SyncedFiles(fs::path root, std::function<void()> before_sync)
    : root_(std::move(root)), before_sync_(std::move(before_sync)) {
  active = this;
}

SyncedFiles::~SyncedFiles() { active = nullptr; }

void SyncedFiles::on_sync(int descriptor) {
  if (std::exchange(is_busy_, true)) return;
  before_sync_();
  const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(descriptor));
  if (fs::is_directory(path)) {
    listings_[id_of(path)] = list(path);
  } else if (fs::exists(path)) {
    bytes_[id_of(path)] = artifact::read_file(path);
  }
  is_busy_ = false;
}

void SyncedFiles::cut_power(const fs::path& copy, Names names) const {
  copy_folder(id_of(root_), root_, copy, names);
}

SyncedFiles::FileId SyncedFiles::id_of(const fs::path& path) {
  struct statx status{};
  ensure(statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status) == 0, "cannot stat");
  return {status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
}

SyncedFiles::Listing SyncedFiles::list(const fs::path& folder) {
  Listing listing;
  for (const fs::directory_entry& child : fs::directory_iterator(folder)) {
    listing[child.path().filename()] = {id_of(child.path()), child.is_directory()};
  }
  return listing;
}

void SyncedFiles::copy_folder(const FileId& id, const fs::path& from, const fs::path& to,
                              Names names) const {
  fs::create_directories(to);
  if (names == Names::kSynced && !listings_.contains(id)) return;
  for (const auto& [name, child] : names == Names::kAll ? list(from) : listings_.at(id)) {
    if (child.is_folder) {
      copy_folder(child.id, from / name, to / name, names);
    } else {
      std::ofstream(to / name) << (bytes_.contains(child.id) ? bytes_.at(child.id) : "");
    }
  }
}

}  // namespace stoker::test

extern "C" int fsync(int descriptor) {
  if (stoker::test::active != nullptr) stoker::test::active->on_sync(descriptor);
  return 0;
}

extern "C" int fdatasync(int descriptor) { return fsync(descriptor); }
