#pragma once

#include <string_view>

namespace stoker::artifact {

struct BlobPack;
struct Bundle;

// As `decode_bundle`, for blobs whose digests have been checked. `name` starts the messages.
Bundle bundle_in(const BlobPack& pack, std::string_view name);

}  // namespace stoker::artifact
