#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/cache.h"
#include "artifact/digest.h"
#include "artifact/store/entry.h"

namespace stoker::artifact {

// The most that client and server send each other in one body.
inline constexpr uint64_t kMaxBatchBytes = uint64_t{256} << 20;

// Entries with their blobs, still compressed: what moves between stores. A blob is thus compressed
// once, by the build that made it. Nothing in a batch is trusted until it has been unpacked.
struct Batch {
  Entries entries;
  std::map<Digest, std::string> frames;
  std::map<Digest, Signatures> signatures;  // by key
  // How long a blob took to compile, by digest, where that is known. Only for statistics.
  std::map<Digest, uint64_t> compile_ms;

  bool operator==(const Batch&) const = default;
};

Batch pack(const CacheEntries& entries);

// The entries whose blobs are all there and match their digests.
CacheEntries unpack(const Batch& batch);

// Joins entries with their frames. Leaves out an entry that lacks one, or that would take the
// encoded batch over `max_bytes`.
using FrameReader = std::function<std::optional<std::string>(const Digest&)>;
Batch gather(Entries entries, const FrameReader& read_frame, uint64_t max_bytes = UINT64_MAX);

// The part of `batch` that `keys` need.
Batch subset(Batch batch, std::span<const Digest> keys);

template <typename Value>
std::vector<Digest> keys_of(const std::map<Digest, Value>& map) {
  std::vector<Digest> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

// The answer to a request for leases.
struct LeaseAnswer {
  std::vector<Digest> granted;
  Batch found;
};

// The bodies of the server's API. Decoding throws `Error`.
std::string encode_batch(const Batch& batch);
Batch decode_batch(std::string_view bytes);
std::string encode_keys(std::span<const Digest> keys);
std::vector<Digest> decode_keys(std::string_view bytes);
std::string encode_lease_answer(const LeaseAnswer& answer);
LeaseAnswer decode_lease_answer(std::string_view bytes);

}  // namespace stoker::artifact
