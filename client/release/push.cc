#include "client/release/push.h"

#include <deque>
#include <map>

#include "artifact/compression.h"
#include "artifact/file.h"
#include "artifact/release/bundle_parts.h"
#include "client/release/checkpoint.h"
#include "client/release/large_file.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using artifact::BlobRef;
using artifact::kPieceBytes;
using artifact::Pieces;
using artifact::SignedRelease;

// A release in the making. It holds the bundles' blobs, and knows where the weights' lie.
class Contents {
 public:
  void add(const ModelFiles& files) {
    const std::string name = files.name();
    if (release_.models.contains(name)) {
      throw UsageError("two bundles are named " + name + ". Rename one of the files.");
    }
    artifact::SplitBundle split =
        artifact::split_bundle(artifact::MappedFile(files.bundle).bytes(), files.bundle.native());
    if (!files.weights.empty()) {
      const Checkpoint checkpoint = find_checkpoint(files.weights, split.bundle, name);
      for (const std::string& file : checkpoint.files) {
        split.model.weights.push_back({file, pieces_of(checkpoint.folder / file)});
      }
    }
    release_.models.emplace(name, std::move(split.model));
    blobs_.merge(split.blobs);
  }

  const artifact::Release& release() const { return release_; }

  // If a file has changed since it was hashed, the server refuses the blob.
  std::string frame_of(const BlobRef& blob) const {
    if (blobs_.contains(blob.digest)) return artifact::compress(blobs_.at(blob.digest));
    const auto [file, offset] = places_.at(blob);
    return artifact::compress(file->read(offset, blob.size));
  }

 private:
  const Pieces& pieces_of(const fs::path& path) {
    const auto [entry, is_new] = hashed_.try_emplace(path);
    Pieces& pieces = entry->second;
    if (!is_new) return pieces;
    const LargeFile& file = files_.emplace_back(path);
    pieces.resize((file.size() + kPieceBytes - 1) / kPieceBytes);
    in_parallel(pieces.size(), [&](size_t i, size_t /*worker*/) {
      pieces[i] = artifact::cut_into_pieces(file.read(i * kPieceBytes, kPieceBytes)).front();
    });
    for (size_t i = 0; i < pieces.size(); ++i)
      places_.try_emplace(pieces[i], &file, i * kPieceBytes);
    return pieces;
  }

  artifact::Release release_;
  artifact::Blobs blobs_;
  std::deque<LargeFile> files_;
  std::map<fs::path, Pieces> hashed_;  // Models may share a checkpoint.
  std::map<BlobRef, std::pair<const LargeFile*, uint64_t>> places_;
};

}  // namespace

Pushed push(const artifact::ReleaseReference& reference, const std::vector<ModelFiles>& models,
            const CacheSettings& settings, const OnProgress& on_progress) {
  const artifact::ReleaseReference full = qualified(reference, settings);
  Transfer transfer(settings, full.space, on_progress);
  transfer.registry();  // Wrong usage is told before gigabytes are hashed.
  Contents contents;
  for (const ModelFiles& files : models) contents.add(files);
  SignedRelease release = SignedRelease::seal(full, contents.release());
  if (reference.digest && reference.digest != release.digest()) {
    throw Error("these files make the release " + digest_text(release.digest()) + ", not " +
                reference.text() + ".");
  }
  sign(release, settings);
  return publish(release, [&](const BlobRef& blob) { return contents.frame_of(blob); }, transfer);
}

Pushed move_tag(const artifact::ReleaseReference& release, const std::string& tag,
                const CacheSettings& settings) {
  Transfer transfer(settings, release.space);
  SignedRelease found = transfer.registry().get(release);
  found.reference.tag = tag;
  const auto refuse = [&](const BlobRef& /*blob*/) -> std::string {
    throw Error("the server has evicted or lost part of " + release.text() + ". Push it again.");
  };
  return publish(found, refuse, transfer);
}

Pushed publish(const SignedRelease& release, const Transfer::Source& source, Transfer& transfer) {
  transfer.upload(transfer.missing(release.release.blobs()), source);
  return {.reference = release.reference,
          .previous = transfer.registry().publish(release),
          .transferred = transfer.progress()};
}

}  // namespace stoker::client
