#include "artifact/store/local_releases.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>

namespace stoker::artifact {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTagsFolder = "tags";
constexpr std::string_view kPinsFolder = "pins";

// Each of the files starts with a line that is a reference, with its digest.
struct Record {
  ReleaseReference reference;
  std::string rest;
};

std::optional<Record> read_record(const fs::path& path) {
  const std::string text = read_stored_file(path).value_or("");
  const size_t end = text.find('\n');
  if (end == std::string::npos) return std::nullopt;
  try {
    Record record{ReleaseReference::parse(text.substr(0, end)), text.substr(end + 1)};
    return record.reference.digest ? std::optional(std::move(record)) : std::nullopt;
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

std::vector<fs::path> paths_in(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> paths(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  std::ranges::sort(paths);
  return paths;
}

std::string name_of(const Pieces& pieces) {
  std::string digests;
  for (const BlobRef& piece : pieces) digests += piece.digest.hex();
  return Digest::of(digests).hex();
}

// Waits for it, and goes without where the file system has no locks.
LocalReleases::Hold lock(const fs::path& path, int kind) {
  auto file = std::make_shared<FileDescriptor>(path, O_RDONLY);
  while (*file && flock(file->get(), kind) != 0 && errno == EINTR) {
  }
  return file;
}

// A manifest can be fetched again. Nothing else says what a tag meant, or what must be kept.
enum class Sync : uint8_t { kNo, kYes };

void store(const StoreDirectory& directory, const fs::path& path, const std::string& contents,
           Sync sync) {
  if (read_stored_file(path) == contents) return;
  directory.claim();
  const bool is_first = !FileDescriptor(path.parent_path(), O_RDONLY);
  StagedFile file = directory.stage(contents);
  if (sync == Sync::kNo) return file.publish(path);
  file.sync();
  file.publish(path);
  sync_path(path.parent_path());
  if (is_first) directory.sync();
}

bool remove_for_good(const fs::path& path) {
  if (!fs::remove(path)) return false;
  sync_path(path.parent_path());
  return true;
}

bool is_pinned(const std::vector<LocalPin>& pins, const ReleaseReference& reference) {
  return std::ranges::any_of(pins, [&](const LocalPin& pin) {
    return pin.reference.without_tag() == reference.without_tag();
  });
}

}  // namespace

std::optional<SignedRelease> LocalReleases::find(const ReleaseReference& reference) const {
  directory_.check_format();
  ReleaseReference resolved = reference;
  if (!resolved.digest) resolved.digest = resolve(reference);
  if (!resolved.digest) return std::nullopt;
  std::optional<SignedRelease> release = read(manifest_path(resolved));
  if (release) release->reference = resolved;
  return release;
}

std::optional<SignedRelease> LocalReleases::read(const fs::path& manifest_file) const {
  const std::optional<Record> record = read_record(manifest_file);
  if (!record || manifest_path(record->reference) != manifest_file) return std::nullopt;
  try {
    return SignedRelease::open(record->reference, decode_batch(record->rest));
  } catch (const Error&) {
    return std::nullopt;
  }
}

LocalReleases::Hold LocalReleases::add(const SignedRelease& release) const {
  const auto store_and_hold = [&] {
    const fs::path path = manifest_path(release.reference);
    store(directory_, path,
          release.reference.without_tag().text() + "\n" + encode_batch(release.envelope),
          Sync::kNo);
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Fails if the store is read-only.
    return lock(path, LOCK_SH);  // `is_kept` has the other kind for only a moment.
  };
  if (Hold hold = store_and_hold(); is_pinned(pins(), release.reference)) return hold;
  // An eviction that is under way may have chosen it, or files that it shares. A later one cannot.
  const Hold between_evictions = lock(directory_.root(), LOCK_EX);
  return store_and_hold();
}

LocalReleases::Hold LocalReleases::begin_eviction() const {
  return lock(directory_.root(), LOCK_SH);
}

std::vector<SignedRelease> LocalReleases::list() const {
  std::vector<SignedRelease> releases;
  for (const fs::path& path : paths_in(directory_.root() / kManifestsFolder)) {
    if (std::optional<SignedRelease> release = read(path)) releases.push_back(*std::move(release));
  }
  return releases;
}

std::optional<Digest> LocalReleases::resolve(const ReleaseReference& tagged) const {
  const std::optional<Record> record = read_record(tag_path(tagged));
  return record ? record->reference.digest : std::nullopt;
}

void LocalReleases::set_tag(const ReleaseReference& resolved) const {
  store(directory_, tag_path(resolved), resolved.text() + "\n", Sync::kYes);
}

void LocalReleases::remove_tag(const ReleaseReference& tagged) const {
  remove_for_good(tag_path(tagged));
}

std::vector<ReleaseReference> LocalReleases::tags() const {
  std::vector<ReleaseReference> tags;
  for (const fs::path& path : paths_in(directory_.root() / kTagsFolder)) {
    if (const std::optional<Record> record = read_record(path)) tags.push_back(record->reference);
  }
  std::ranges::sort(tags);
  return tags;
}

void LocalReleases::pin(const LocalPin& pin) const {
  store(directory_, pin_path(pin), pin.reference.text() + "\n" + pin.holder, Sync::kYes);
}

bool LocalReleases::unpin(const LocalPin& pin) const { return remove_for_good(pin_path(pin)); }

std::vector<LocalPin> LocalReleases::pins() const {
  std::vector<LocalPin> pins;
  for (const fs::path& path : paths_in(directory_.root() / kPinsFolder)) {
    if (const auto record = read_record(path)) pins.push_back({record->rest, record->reference});
  }
  return pins;
}

bool LocalReleases::is_kept(const ReleaseReference& reference) const {
  // The hold comes first, since a prewarm pins before it lets go.
  if (const FileDescriptor file(manifest_path(reference), O_RDONLY);
      file && flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return true;
  }
  return is_pinned(pins(), reference);
}

std::set<fs::path> LocalReleases::paths_of(const Release& release) const {
  std::set<fs::path> paths;
  for (const auto& [name, model] : release.models) {
    for (const BlobRef& blob : model.bundle_blobs(model.all_images())) {
      paths.insert(directory_.blob_path(blob.digest));
    }
    for (const WeightsFile& file : model.weights)
      paths.insert({path_of(file), partial_path_of(file)});
    if (!model.weights.empty()) paths.insert(folder_of(model.weights));
  }
  return paths;
}

fs::path LocalReleases::path_of(const WeightsFile& file) const {
  return directory_.root() / kWeightsFolder / name_of(file.pieces);
}

fs::path LocalReleases::partial_path_of(const WeightsFile& file) const {
  return directory_.root() / kWeightsFolder / "partial" / name_of(file.pieces);
}

fs::path LocalReleases::folder_of(const std::vector<WeightsFile>& checkpoint) const {
  std::string files;
  for (const WeightsFile& file : checkpoint) {
    files += Digest::of_fields({file.name, name_of(file.pieces)}).hex();
  }
  return directory_.root() / kCheckpointsFolder / Digest::of(files).hex();
}

fs::path LocalReleases::manifest_path(const ReleaseReference& reference) const {
  return directory_.root() / kManifestsFolder / Digest::of(reference.without_tag().text()).hex();
}

fs::path LocalReleases::tag_path(const ReleaseReference& reference) const {
  return directory_.root() / kTagsFolder / Digest::of(reference.unresolved().text()).hex();
}

fs::path LocalReleases::pin_path(const LocalPin& pin) const {
  return directory_.root() / kPinsFolder /
         Digest::of_fields({pin.holder, pin.reference.unresolved().text()}).hex();
}

}  // namespace stoker::artifact
