#include "client/release/fetcher.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "artifact/release/bundle_parts.h"
#include "client/release/local_space.h"
#include "client/release/local_weights.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using artifact::BlobRef;
using artifact::SignedRelease;

constexpr size_t kMaxTagsShown = 8;

}  // namespace

Lack find_lack(const artifact::LocalReleases& local, const artifact::Release& release,
               const ReleaseParts& parts) {
  Lack lack;
  std::set<fs::path> files;
  for (const auto& [name, wanted] : parts) {
    const artifact::ReleaseModel& model = release.models.at(name);
    for (const BlobRef& blob : model.bundle_blobs(wanted.images)) {
      if (!fs::exists(local.directory().blob_path(blob.digest)) && lack.blobs.insert(blob).second) {
        lack.space += artifact::space_on_disk(blob.size + 1);
      }
    }
    if (!wanted.has_weights) continue;
    for (const artifact::WeightsFile& file : model.weights) {
      if (has_checked(local, file) || !files.insert(local.path_of(file)).second) continue;
      lack.blobs.insert(file.pieces.begin(), file.pieces.end());
      // The store's size already counts what an earlier try left.
      uint64_t present = 0;
      for (const fs::path& path : {local.path_of(file), local.partial_path_of(file)}) {
        std::error_code absent;
        if (const uint64_t size = fs::file_size(path, absent); !absent) present += size;
      }
      const uint64_t size = size_of(file.pieces);
      lack.space += artifact::space_on_disk(size - std::min(size, present));
    }
  }
  return lack;
}

Fetcher::Fetcher(const artifact::ReleaseReference& reference, const CacheSettings& settings,
                 OnProgress on_progress)
    : settings_(settings),
      reference_(qualified(reference, settings)),
      local_(local_releases(settings)),
      transfer_(settings, reference_.space, std::move(on_progress)) {}

void Fetcher::open() {
  release_ = find_release();
  hold_ = local_.add(release_);
}

SignedRelease Fetcher::find_release() {
  const bool is_online = Registry::is_available(settings_);
  if (!is_online || reference_.digest) {
    if (std::optional<SignedRelease> held = local_.find(reference_)) {
      try {
        require_trusted(*held, settings_);
        return *std::move(held);
      } catch (const ReleaseError&) {
        if (!is_online) throw;  // Otherwise it may have been signed since.
      }
    }
  }
  if (!is_online) refuse_absent(reference_.text());
  SignedRelease release = transfer_.registry().get(reference_);
  require_trusted(release, settings_);
  return release;
}

void Fetcher::prepare(const ReleaseParts& parts, std::optional<uint64_t> disk_limit) {
  if (!Registry::is_available(settings_)) return;
  const Lack lack = find_lack(local_, release_.release, parts);
  make_room(settings_, lack.space, disk_limit);
  transfer_.expect(lack.blobs);
}

artifact::Bundle Fetcher::bundle(const std::string& model,
                                 const std::set<artifact::Image>& images) {
  const artifact::ReleaseModel& parts = release_.release.models.at(model);
  const artifact::StoreDirectory& directory = local_.directory();
  artifact::Blobs blobs;
  Transfer::BlobSet lacking;
  for (const BlobRef& blob : parts.bundle_blobs(images)) {
    const auto frame = artifact::read_stored_file(directory.blob_path(blob.digest));
    if (std::optional<std::string> contents = frame ? open_blob(blob, *frame) : std::nullopt) {
      blobs.emplace(blob.digest, *std::move(contents));
      transfer_.expect_no_more(blob);
    } else {
      lacking.insert(blob);
      blobs[blob.digest];  // So that the threads below change no more than their own element.
    }
  }
  if (!lacking.empty() && !Registry::is_available(settings_)) {
    refuse_absent(
        fmt::format("a sound copy of all the code of {} in {}", model, reference_.text()));
  }
  transfer_.download(lacking, [&](const BlobRef& blob, const std::string& frame) {
    std::optional<std::string> contents = open_blob(blob, frame);
    if (!contents) return false;
    directory.stage(frame).publish(directory.blob_path(blob.digest));
    blobs.at(blob.digest) = *std::move(contents);
    return true;
  });
  try {
    return join_bundle(parts, images, blobs, model);
  } catch (const Error& error) {
    throw ReleaseError(Failure::kCorrupt, error.what());
  }
}

fs::path Fetcher::weights(const std::string& model) {
  const std::vector<artifact::WeightsFile>& files = release_.release.models.at(model).weights;
  try {
    return files.empty() ? fs::path() : obtain_weights(local_, files, transfer_);
  } catch (const UsageError&) {  // It needed the server.
    refuse_absent(fmt::format("a sound copy of the weights of {} in {}", model, reference_.text()));
  }
}

void Fetcher::refuse_absent(const std::string& what) const {
  std::vector<std::string> tags;
  for (const artifact::ReleaseReference& tag : local_.tags()) {
    // A tag outlives the eviction of its release.
    if (!hold_ && tags.size() < kMaxTagsShown && local_.find(tag))
      tags.push_back(tag.unresolved().text());
  }
  throw ReleaseError(
      Failure::kNotFound,
      fmt::format("the local store {} lacks {}, and no server can be asked.{}\nRun `stoker prewarm "
                  "{} --cache URL` on this machine first.",
                  local_.directory().root().string(), what,
                  tags.empty() ? "" : fmt::format(" It has {}.", fmt::join(tags, ", ")),
                  reference_.text()));
}

}  // namespace stoker::client
