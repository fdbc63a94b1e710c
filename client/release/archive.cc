#include "client/release/archive.h"

#include <map>

#include "artifact/store/blob_stream.h"
#include "artifact/store/wire.h"
#include "client/release/large_file.h"

namespace stoker::client {
namespace {

namespace fs = std::filesystem;
using artifact::BlobRef;
using artifact::ReleaseReference;
using artifact::SignedRelease;

constexpr artifact::WireFormat kFormat{.name = "file", .magic = "STKR", .version = 1};
constexpr uint64_t kStartBytes = 12;  // The magic and the version.

std::string sized(std::string_view bytes) {
  artifact::WireWriter out(kFormat);
  out.sized_bytes(bytes);
  return std::move(out).finish().substr(kStartBytes);
}

class Archive {
 public:
  explicit Archive(const fs::path& path) : file_(path) {
    try {
      const std::string start = file_.read(0, kStartBytes);
      artifact::WireReader(kFormat, start).expect_end();
      const ReleaseReference reference = ReleaseReference::parse(read(next()));
      release_ = SignedRelease::open(reference, artifact::decode_batch(read(next())));
      for (const BlobRef& blob : release_.release.blobs()) frames_[blob] = next();
      if (position_ != file_.size()) throw Error("it goes on after its end");
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  const SignedRelease& release() const { return release_; }

  std::string frame_of(const BlobRef& blob) const {
    std::string frame = read(frames_.at(blob));
    if (!holds_blob(blob, frame)) fail("blob " + blob.digest.hex() + " does not match its digest");
    return frame;
  }

 private:
  struct Extent {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  Extent next() {
    const std::string field = file_.read(position_, sizeof(uint64_t));
    Extent extent{.offset = position_ + sizeof(uint64_t)};
    field.copy(reinterpret_cast<char*>(&extent.size), sizeof extent.size);
    if (extent.size > artifact::kMaxBatchBytes || extent.offset + extent.size > file_.size()) {
      throw Error("it is cut short");
    }
    position_ = extent.offset + extent.size;
    return extent;
  }

  std::string read(const Extent& extent) const { return file_.read(extent.offset, extent.size); }

  [[noreturn]] void fail(const std::string& problem) const {
    throw Error("cannot import " + file_.path().string() + ": " + problem +
                ".\nIt must be a whole copy of what `stoker release export` wrote.");
  }

  LargeFile file_;
  uint64_t position_ = kStartBytes;
  SignedRelease release_;
  std::map<BlobRef, Extent> frames_;
};

// Blobs arrive in any order and are written in one, so a few requests' worth wait in memory.
void append_blobs(const Transfer::BlobSet& blobs, Transfer& transfer,
                  const artifact::StagedFile& file) {
  transfer.expect(blobs);
  for (auto next = blobs.begin(); next != blobs.end();) {
    Transfer::BlobSet window;
    std::map<BlobRef, std::string> frames;
    for (uint64_t bytes = 0; next != blobs.end() && bytes < kWorkers * artifact::kPieceBytes;
         ++next) {
      window.insert(*next);
      frames[*next];
      bytes += next->size;
    }
    transfer.download(window, [&](const BlobRef& blob, const std::string& frame) {
      frames.at(blob) = sized(frame);
      return holds_blob(blob, frame);
    });
    for (const auto& [blob, frame] : frames) file.append(frame);
    file.start_sync();
  }
}

}  // namespace

Exported export_release(const ReleaseReference& reference, const fs::path& path,
                        const CacheSettings& settings, const OnProgress& on_progress) {
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw UsageError(path.string() + " is not a plain file. Give -o a file's name.");
  }
  Transfer transfer(settings, reference.space, on_progress);
  const SignedRelease release = transfer.registry().get(reference);
  require_trusted(release, settings);
  artifact::WireWriter head(kFormat);
  head.sized_bytes(release.reference.text());
  head.sized_bytes(encode_batch(release.envelope));
  artifact::StagedFile file(fs::absolute(path).parent_path(), head.written());
  append_blobs(release.release.blobs(), transfer, file);
  file.sync();
  file.publish(path);
  return {release.reference, transfer.progress()};
}

Pushed import_release(const fs::path& path, const std::optional<ReleaseReference>& as,
                      const CacheSettings& settings, const OnProgress& on_progress,
                      const std::function<void(const std::string&)>& warn) {
  const Archive archive(path);
  const SignedRelease& exported = archive.release();
  require_trusted(exported, settings);
  ReleaseReference target = as.value_or(exported.reference);
  if (target.digest.value_or(exported.digest()) != exported.digest()) {
    throw Error(path.string() + " holds " + exported.reference.text() + ", not " + target.text());
  }
  if (!as || target.space.empty()) {
    target.space = qualified({}, settings).space;
    if (target.space == artifact::kDefaultNamespace) target.space = exported.reference.space;
  }
  SignedRelease release = SignedRelease::seal(target, exported.release);
  if (release.digest() != exported.digest()) {
    throw Error(path.string() + " was written by a newer Stoker. Upgrade this one.");
  }
  if (release.reference.without_tag() == exported.reference.without_tag()) {
    release.envelope = exported.envelope;
  } else if (!exported.envelope.signatures.empty() && settings.signing_key.empty()) {
    warn("its signatures are for " + exported.reference.space + "/" + exported.reference.name +
         ", so " + target.space + "/" + target.name + " is unsigned");
  }
  sign(release, settings);
  Transfer transfer(settings, target.space, on_progress);
  return publish(release, [&](const BlobRef& blob) { return archive.frame_of(blob); }, transfer);
}

}  // namespace stoker::client
