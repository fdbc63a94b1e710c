#pragma once

#include <cstdint>
#include <functional>

namespace stoker::client {

// Of the blobs that the receiver lacked. The release's own manifest is not counted.
struct Progress {
  uint64_t blobs = 0;
  uint64_t total_blobs = 0;
  uint64_t bytes = 0;  // Uncompressed, like the total.
  uint64_t total_bytes = 0;
  uint64_t wire_bytes = 0;  // As they were sent.
};

// Called after each request, from one thread at a time, but not always the same one.
using OnProgress = std::function<void(const Progress&)>;

}  // namespace stoker::client
