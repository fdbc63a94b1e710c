#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "artifact/error.h"

namespace stoker::artifact {

class FrameError : public Error {
 public:
  using Error::Error;
};

// One zstd frame. Equal input gives equal bytes.
std::string compress(std::string_view data);

// Throws `FrameError` unless `frame` is exactly one whole frame of at most `max_size` bytes. Memory
// grows with the bytes that really come out, not with the size that the frame claims.
std::string decompress(std::string_view frame, size_t max_size);

// The same, a part at a time and in order. Returns the size.
using PartSink = std::function<void(std::string_view)>;
size_t decompress(std::string_view frame, size_t max_size, const PartSink& sink);

}  // namespace stoker::artifact
