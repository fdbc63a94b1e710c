#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stoker::artifact {

// One zstd frame. Equal input gives equal bytes.
std::string compress(std::string_view data);

// Throws `Error` unless `frame` is exactly one whole frame of at most `max_size` bytes. Memory
// grows with the bytes that really come out, not with the size that the frame claims.
std::string decompress(std::string_view frame, size_t max_size);

}  // namespace stoker::artifact
