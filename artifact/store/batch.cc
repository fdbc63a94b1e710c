#include "artifact/store/batch.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <unordered_map>
#include <utility>

#include "artifact/compression.h"
#include "artifact/store/wire.h"

namespace stoker::artifact {
namespace {

constexpr WireFormat kBatchFormat{.name = "batch", .magic = "STKB", .version = 1};
constexpr WireFormat kKeysFormat{.name = "key list", .magic = "STKK", .version = 1};
constexpr WireFormat kLeasesFormat{.name = "lease answer", .magic = "STKL", .version = 1};

// What `encode_batch` writes besides the frames themselves.
constexpr uint64_t kBatchOverhead = 36;
constexpr uint64_t kEntryOverhead = 100;
constexpr uint64_t kBlobOverhead = sizeof(Digest) + sizeof(uint64_t);

constexpr uint64_t kBytesPerThread = 128 << 10;
constexpr unsigned kMaxThreads = 8;

// Hashing is most of the cost of a hit (8 ms a megabyte without SHA instructions), so blobs are
// shared out among the cores. `bytes` is their total size.
template <typename Item, typename Action>
void for_each_in_parallel(std::vector<Item>& items, uint64_t bytes, const Action& action) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < items.size(); i = next++) action(items[i]);
  };
  const auto threads = std::min<uint64_t>(
      {bytes / kBytesPerThread, items.size(), std::thread::hardware_concurrency(), kMaxThreads});
  std::vector<std::future<void>> helpers;
  // The default policy falls back to this thread when no other can be started.
  for (uint64_t i = 1; i < threads; ++i) helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

using OpenedBlobs = std::map<BlobRef, std::optional<std::string>>;

// Checks each blob once, however many entries list it.
OpenedBlobs open_blobs(const Batch& batch) {
  OpenedBlobs opened;
  std::vector<OpenedBlobs::iterator> pending;
  uint64_t bytes = 0;
  for (const auto& [key, entry] : batch.entries) {
    for (const BlobRef& blob : entry) {
      const auto [slot, is_new] = opened.try_emplace(blob);
      if (!is_new || !batch.frames.contains(blob.digest)) continue;
      pending.push_back(slot);
      bytes += blob.size;
    }
  }
  for_each_in_parallel(pending, bytes, [&](OpenedBlobs::iterator slot) {
    slot->second = open_blob(slot->first, batch.frames.at(slot->first.digest));
  });
  return opened;
}

Signatures read_signatures(WireReader& in) {
  Signatures signatures;
  uint64_t left = in.integer();
  if (left > kMaxSignatures) in.fail("has too many signatures for one entry");
  for (; left > 0; --left) {
    const PublicKey signer = in.digest();
    const std::string_view signature = in.sized_bytes();
    if (signature.size() != kSignatureBytes) in.fail("has a signature of the wrong length");
    signatures.emplace(signer, signature);
  }
  return signatures;
}

}  // namespace

Batch pack(const CacheEntries& entries) {
  struct Packed {
    std::string_view data;
    Digest digest;
    std::string frame;
  };
  std::vector<Packed> distinct;
  std::unordered_map<std::string_view, size_t> position;
  uint64_t bytes = 0;
  for (const auto& [key, blobs] : entries) {
    for (const std::string& blob : blobs) {
      if (!position.emplace(blob, distinct.size()).second) continue;
      distinct.push_back({.data = blob});
      bytes += blob.size();
    }
  }
  for_each_in_parallel(distinct, bytes, [](Packed& blob) {
    blob.digest = Digest::of(blob.data);
    blob.frame = compress(blob.data);
  });

  Batch batch;
  for (const auto& [key, blobs] : entries) {
    Entry& entry = batch.entries[key];
    for (const std::string& blob : blobs) {
      entry.push_back({.digest = distinct[position.at(blob)].digest, .size = blob.size()});
    }
  }
  for (Packed& blob : distinct) batch.frames.emplace(blob.digest, std::move(blob.frame));
  return batch;
}

CacheEntries unpack(const Batch& batch) {
  const OpenedBlobs opened = open_blobs(batch);
  CacheEntries entries;
  for (const auto& [key, entry] : batch.entries) {
    CacheEntry blobs;
    for (const BlobRef& blob : entry) {
      if (const std::optional<std::string>& data = opened.at(blob)) blobs.push_back(*data);
    }
    if (blobs.size() == entry.size()) entries.emplace(key, std::move(blobs));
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
    part.signatures.insert(batch.signatures.extract(key));
    for (const BlobRef& blob : entry) {
      part.frames.insert(batch.frames.extract(blob.digest));
      part.compile_ms.insert(batch.compile_ms.extract(blob.digest));
    }
  }
  return part;
}

std::string encode_batch(const Batch& batch) {
  WireWriter out(kBatchFormat);
  out.integer(batch.entries.size());
  for (const auto& [key, entry] : batch.entries) {
    out.sized_bytes(encode_entry(key, entry));
    const auto found = batch.signatures.find(key);
    const Signatures signatures = found == batch.signatures.end() ? Signatures() : found->second;
    out.integer(signatures.size());
    for (const auto& [signer, signature] : signatures) {
      out.digest(signer);
      out.sized_bytes(signature);
    }
  }
  out.integer(batch.frames.size());
  for (const auto& [digest, frame] : batch.frames) {
    out.digest(digest);
    out.sized_bytes(frame);
  }
  out.integer(batch.compile_ms.size());
  for (const auto& [digest, milliseconds] : batch.compile_ms) {
    out.digest(digest);
    out.integer(milliseconds);
  }
  return std::move(out).finish();
}

Batch decode_batch(std::string_view bytes) {
  WireReader in(kBatchFormat, bytes);
  Batch batch;
  for (uint64_t left = in.integer(); left > 0; --left) {
    const auto [entry, is_new] = batch.entries.insert(decode_entry(in.sized_bytes()));
    if (!is_new) in.fail("lists a key twice");
    if (Signatures signatures = read_signatures(in); !signatures.empty()) {
      batch.signatures.emplace(entry->first, std::move(signatures));
    }
  }
  for (uint64_t left = in.integer(); left > 0; --left) {
    const Digest digest = in.digest();
    if (!batch.frames.emplace(digest, in.sized_bytes()).second) in.fail("lists a blob twice");
  }
  for (uint64_t left = in.integer(); left > 0; --left) {
    const Digest digest = in.digest();
    batch.compile_ms[digest] = in.integer();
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

std::string encode_lease_answer(const LeaseAnswer& answer) {
  WireWriter out(kLeasesFormat);
  out.sized_bytes(encode_keys(answer.granted));
  out.sized_bytes(encode_batch(answer.found));
  return std::move(out).finish();
}

LeaseAnswer decode_lease_answer(std::string_view bytes) {
  WireReader in(kLeasesFormat, bytes);
  LeaseAnswer answer{.granted = decode_keys(in.sized_bytes()),
                     .found = decode_batch(in.sized_bytes())};
  in.expect_end();
  return answer;
}

}  // namespace stoker::artifact
