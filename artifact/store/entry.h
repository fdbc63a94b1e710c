#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "artifact/digest.h"

namespace stoker::artifact {

// Limits on uncompressed sizes.
inline constexpr uint64_t kMaxBlobBytes = uint64_t{256} << 20;
inline constexpr uint64_t kMaxEntryBytes = uint64_t{2} << 30;

// Names a blob by its uncompressed bytes.
struct BlobRef {
  Digest digest;
  uint64_t size = 0;

  auto operator<=>(const BlobRef&) const = default;
};

// A `CacheEntry` as stores keep it.
using Entry = std::vector<BlobRef>;
using Entries = std::map<Digest, Entry>;

// Ed25519. A public key is 32 bytes, like a digest.
using PublicKey = Digest;
using Signatures = std::map<PublicKey, std::string>;
inline constexpr size_t kSignatureBytes = 64;
inline constexpr size_t kMaxSignatures = 8;  // for one entry

// A record holds its own key and checksum, so one that is damaged or misfiled never decodes.
// Both throw `Error` for an entry over the limits.
std::string encode_entry(const Digest& key, const Entry& entry);
std::pair<Digest, Entry> decode_entry(std::string_view record);

// For records at rest, where damage is a miss.
std::optional<Entry> decode_stored_entry(const Digest& key, std::string_view record);

// The blob in a zstd frame, or nothing if it is not exactly the one that `blob` names.
std::optional<std::string> open_blob(const BlobRef& blob, std::string_view frame);

}  // namespace stoker::artifact
