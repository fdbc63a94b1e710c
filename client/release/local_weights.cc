#include "client/release/local_weights.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <thread>
#include <utility>

#include "artifact/store/blob_stream.h"
#include "client/release/large_file.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using artifact::BlobRef;
using artifact::LocalReleases;
using artifact::WeightsFile;

// Hashing gigabytes at each load would take longer than the load. So a file that has been checked
// and synced gets this time of modification, which any write to it replaces.
constexpr time_t kCheckedTime = 1'000'000'000;

// Never by its path, which may by now be that of another process's download.
void mark_checked(const LargeFile& file) {
  // A file system that is only ever read, such as SquashFS, has no sync.
  if (fsync(file.descriptor()) != 0 && errno != EINVAL)
    artifact::throw_file_error("sync", file.path());
  const std::array<timespec, 2> times{{{kCheckedTime, 0}, {kCheckedTime, 0}}};
  futimens(file.descriptor(), times.data());  // If it fails, the next load checks again.
}

bool is_at_its_path(const LargeFile& file) {
  struct stat opened{};
  struct stat named{};
  return fstat(file.descriptor(), &opened) == 0 && stat(file.path().c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

struct Place {
  BlobRef piece;
  uint64_t offset = 0;
};

std::vector<Place> places_in(const WeightsFile& file) {
  std::vector<Place> places;
  uint64_t offset = 0;
  for (const BlobRef& piece : file.pieces) {
    places.push_back({piece, offset});
    offset += piece.size;
  }
  return places;
}

std::optional<std::string> read_checked(const LargeFile& file, const Place& place) {
  // Pieces arrive in any order, so a partial file has holes, which are not worth hashing.
  const auto start = static_cast<off_t>(place.offset);
  if (place.offset + place.piece.size > file.size()) return std::nullopt;
  if (const off_t data = lseek(file.descriptor(), start, SEEK_DATA);
      data >= 0 && std::cmp_greater_equal(data, place.offset + place.piece.size)) {
    return std::nullopt;
  }
  std::string bytes = file.read(place.offset, place.piece.size);
  if (artifact::Digest::of(bytes) != place.piece.digest) return std::nullopt;
  return bytes;
}

// As after the store was copied without its times.
bool is_sound(const fs::path& path, const WeightsFile& file) {
  std::error_code absent;
  if (fs::file_size(path, absent) != size_of(file.pieces)) return false;
  const LargeFile stored(path);
  const std::vector<Place> places = places_in(file);
  std::atomic<bool> matches = true;
  in_parallel(places.size(), [&](size_t i, size_t /*worker*/) {
    if (matches && artifact::Digest::of(stored.read(places[i].offset, places[i].piece.size)) !=
                       places[i].piece.digest) {
      matches = false;
    }
  });
  return matches;
}

// Replicas that start together download a file once: the others wait here.
std::unique_ptr<LargeFile> lock_partial(const fs::path& path) {
  fs::create_directories(path.parent_path());
  while (true) {
    auto file = std::make_unique<LargeFile>(path, LargeFile::Mode::kUpdate);
    while (flock(file->descriptor(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) artifact::throw_file_error("lock", path);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    // Whoever held the lock may have given the file its final name.
    if (is_at_its_path(*file)) return file;
  }
}

struct Copy {
  std::shared_ptr<LargeFile> file;
  Place place;
};

// Where the store's files should hold the pieces of `wanted`.
std::map<BlobRef, Copy> copies_of(const WeightsFile& wanted, const LocalReleases& local) {
  const std::set<BlobRef> pieces(wanted.pieces.begin(), wanted.pieces.end());
  std::map<BlobRef, Copy> copies;
  const auto add = [&](const WeightsFile& other) {
    const fs::path path = local.path_of(other);
    if (!fs::exists(path)) return;
    const auto file = std::make_shared<LargeFile>(path);
    for (const Place& place : places_in(other)) {
      if (pieces.contains(place.piece)) copies.try_emplace(place.piece, Copy{file, place});
    }
  };
  for (const artifact::SignedRelease& release : local.list()) {
    for (const auto& [name, model] : release.release.models)
      std::ranges::for_each(model.weights, add);
  }
  return copies;
}

// Each part is hashed and written while it is in the processor's cache. What a damaged frame leaves
// does no harm, since a partial file is checked before any of it is kept.
bool write_piece(const LargeFile& partial, const std::vector<uint64_t>& offsets,
                 const BlobRef& piece, std::string_view frame) {
  uint64_t done = 0;
  const bool is_whole = stream_blob(piece, frame, [&](std::string_view part) {
    for (const uint64_t offset : offsets) partial.write(offset + done, part);
    done += part.size();
  });
  for (const uint64_t offset : offsets) partial.start_sync(offset, piece.size);
  return is_whole;
}

void complete(const LargeFile& partial, const WeightsFile& file, const LocalReleases& local,
              Transfer& transfer) {
  const std::map<BlobRef, Copy> copies = copies_of(file, local);
  const std::vector<Place> places = places_in(file);
  std::vector<std::atomic<bool>> is_written(places.size());
  in_parallel(places.size(), [&](size_t i, size_t /*worker*/) {
    is_written[i] = read_checked(partial, places[i]).has_value();
    const auto copy = copies.find(places[i].piece);
    if (is_written[i] || copy == copies.end()) return;
    if (const auto bytes = read_checked(*copy->second.file, copy->second.place)) {
      partial.write(places[i].offset, *bytes);
      partial.start_sync(places[i].offset, bytes->size());
      is_written[i] = true;
    }
  });
  Transfer::BlobSet lacking;
  std::map<BlobRef, std::vector<uint64_t>> offsets;
  for (size_t i = 0; i < places.size(); ++i) {
    if (is_written[i]) continue;
    lacking.insert(places[i].piece);
    offsets[places[i].piece].push_back(places[i].offset);
  }
  for (const BlobRef& piece : file.pieces) {
    if (!lacking.contains(piece)) transfer.expect_no_more(piece);
  }
  transfer.download(lacking, [&](const BlobRef& piece, const std::string& frame) {
    return write_piece(partial, offsets.at(piece), piece, frame);
  });
}

void obtain_file(const LocalReleases& local, const WeightsFile& file, Transfer& transfer) {
  const fs::path path = local.path_of(file);
  if (has_checked(local, file)) return;
  if (is_sound(path, file)) return mark_checked(LargeFile(path));
  const std::unique_ptr<LargeFile> partial = lock_partial(local.partial_path_of(file));
  if (has_checked(local, file)) {
    fs::remove(partial->path());
    return;
  }
  complete(*partial, file, local, transfer);
  if (ftruncate(partial->descriptor(), static_cast<off_t>(size_of(file.pieces))) != 0) {
    artifact::throw_file_error("write", partial->path());
  }
  mark_checked(*partial);
  if (!is_at_its_path(*partial)) {
    throw Error(partial->path().string() + " was removed while it was downloaded. Try again.");
  }
  fs::rename(partial->path(), path);
}

void link(const fs::path& target, const fs::path& name) {
  const fs::path relative = target.lexically_relative(name.parent_path());
  std::error_code error;
  if (fs::read_symlink(name, error) == relative) return;
  fs::create_directories(name.parent_path());
  const fs::path staged = name.string() + "." + artifact::random_name();
  fs::create_symlink(relative, staged);
  fs::rename(staged, name);
}

}  // namespace

bool has_checked(const LocalReleases& local, const WeightsFile& file) {
  struct stat status{};
  return stat(local.path_of(file).c_str(), &status) == 0 && status.st_mtime == kCheckedTime &&
         std::cmp_equal(status.st_size, size_of(file.pieces));
}

bool has_links(const LocalReleases& local, const std::vector<WeightsFile>& checkpoint) {
  const fs::path folder = local.folder_of(checkpoint);
  return std::ranges::all_of(
      checkpoint, [&](const WeightsFile& file) { return fs::exists(folder / file.name); });
}

fs::path obtain_weights(const LocalReleases& local, const std::vector<WeightsFile>& checkpoint,
                        Transfer& transfer) {
  const fs::path folder = local.folder_of(checkpoint);
  for (const WeightsFile& file : checkpoint) {
    obtain_file(local, file, transfer);
    for (const BlobRef& piece : file.pieces) transfer.expect_no_more(piece);
    link(local.path_of(file), folder / file.name);
  }
  return folder / checkpoint.front().name;
}

}  // namespace stoker::client
