#include "artifact/store/batch.h"

#include <utility>

#include "artifact/compression.h"
#include "artifact/store/wire.h"

namespace stoker::artifact {
namespace {

constexpr WireFormat kBatchFormat{.name = "batch", .magic = "STKB", .version = 1};
constexpr WireFormat kKeysFormat{.name = "key list", .magic = "STKK", .version = 1};

// What `encode_batch` writes besides the frames themselves.
constexpr uint64_t kBatchOverhead = 28;
constexpr uint64_t kEntryOverhead = 92;
constexpr uint64_t kBlobOverhead = sizeof(Digest) + sizeof(uint64_t);

// Checks each blob once, however many entries list it.
class BlobOpener {
 public:
  explicit BlobOpener(const Batch& batch) : batch_(batch) {}

  std::optional<CacheEntry> open(const Entry& entry) {
    CacheEntry blobs;
    for (const BlobRef& blob : entry) {
      const auto frame = batch_.frames.find(blob.digest);
      if (frame == batch_.frames.end()) return std::nullopt;
      const auto [opened, is_new] = opened_.try_emplace(blob);
      std::optional<std::string>& data = opened->second;
      if (is_new) data = open_blob(blob, frame->second);
      if (!data) return std::nullopt;
      blobs.push_back(*data);
    }
    return blobs;
  }

 private:
  const Batch& batch_;
  std::map<BlobRef, std::optional<std::string>> opened_;
};

}  // namespace

Batch pack(const CacheEntries& entries) {
  Batch batch;
  for (const auto& [key, blobs] : entries) {
    Entry& entry = batch.entries[key];
    for (const std::string& blob : blobs) {
      const Digest digest = Digest::of(blob);
      entry.push_back({.digest = digest, .size = blob.size()});
      if (!batch.frames.contains(digest)) batch.frames.emplace(digest, compress(blob));
    }
  }
  return batch;
}

CacheEntries unpack(const Batch& batch) {
  BlobOpener opener(batch);
  CacheEntries entries;
  for (const auto& [key, entry] : batch.entries) {
    if (auto blobs = opener.open(entry)) entries.emplace(key, std::move(*blobs));
  }
  return entries;
}

Batch gather(Entries entries, const FrameReader& read_frame, uint64_t max_bytes) {
  Batch batch;
  uint64_t batch_bytes = kBatchOverhead;
  for (auto& [key, entry] : entries) {
    std::map<Digest, std::string> added;
    uint64_t bytes = batch_bytes + kEntryOverhead + entry.size() * kBlobOverhead;
    bool whole = true;
    for (const BlobRef& blob : entry) {
      if (batch.frames.contains(blob.digest) || added.contains(blob.digest)) continue;
      std::optional<std::string> frame =
          bytes <= max_bytes ? read_frame(blob.digest) : std::nullopt;
      if (!frame) {
        whole = false;
        break;
      }
      bytes += kBlobOverhead + frame->size();
      added.emplace(blob.digest, std::move(*frame));
    }
    if (!whole || bytes > max_bytes) continue;
    batch_bytes = bytes;
    batch.frames.merge(added);
    batch.entries.emplace(key, std::move(entry));
  }
  return batch;
}

Batch subset(Batch batch, std::span<const Digest> keys) {
  Batch part;
  for (const Digest& key : keys) part.entries.insert(batch.entries.extract(key));
  for (const auto& [key, entry] : part.entries) {
    for (const BlobRef& blob : entry) part.frames.insert(batch.frames.extract(blob.digest));
  }
  return part;
}

std::string encode_batch(const Batch& batch) {
  WireWriter out(kBatchFormat);
  out.integer(batch.entries.size());
  for (const auto& [key, entry] : batch.entries) out.sized_bytes(encode_entry(key, entry));
  out.integer(batch.frames.size());
  for (const auto& [digest, frame] : batch.frames) {
    out.digest(digest);
    out.sized_bytes(frame);
  }
  return std::move(out).finish();
}

Batch decode_batch(std::string_view bytes) {
  WireReader in(kBatchFormat, bytes);
  Batch batch;
  for (uint64_t left = in.integer(); left > 0; --left) {
    if (!batch.entries.insert(decode_entry(in.sized_bytes())).second) in.fail("lists a key twice");
  }
  for (uint64_t left = in.integer(); left > 0; --left) {
    const Digest digest = in.digest();
    if (!batch.frames.emplace(digest, in.sized_bytes()).second) in.fail("lists a blob twice");
  }
  in.expect_end();
  return batch;
}

std::string encode_keys(std::span<const Digest> keys) {
  WireWriter out(kKeysFormat);
  out.integer(keys.size());
  for (const Digest& key : keys) out.digest(key);
  return std::move(out).finish();
}

std::vector<Digest> decode_keys(std::string_view bytes) {
  WireReader in(kKeysFormat, bytes);
  std::vector<Digest> keys;
  for (uint64_t left = in.integer(); left > 0; --left) keys.push_back(in.digest());
  in.expect_end();
  return keys;
}

}  // namespace stoker::artifact
