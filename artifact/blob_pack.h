#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "artifact/digest.h"

namespace stoker::artifact {

// The most that a bundle holds once it is decompressed.
inline constexpr uint64_t kMaxBundleContents = uint64_t{16} << 30;

// The container of a bundle: a header, the manifest, then each distinct blob, all compressed.
struct BlobPack {
  std::string manifest;
  std::map<Digest, std::string> blobs;
};

std::string encode_pack(const BlobPack& pack);
// Checks every digest. An `Error`'s message reads on from the file's name.
BlobPack decode_pack(std::string_view bytes);

}  // namespace stoker::artifact
