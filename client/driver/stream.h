#pragma once

#include <memory>

#include "client/driver/driver.h"

struct CUstream_st;

namespace stoker::client {

// A `CUstream` or `cudaStream_t`, whoever owns it. Null is the legacy default stream.
using StreamHandle = CUstream_st*;

// A stream of our own, which does not wait for the legacy default stream. Copies share it.
class Stream {
 public:
  explicit Stream(const Device& device);

  StreamHandle handle() const { return stream_.get(); }

 private:
  std::shared_ptr<CUstream_st> stream_;
};

// Waits for the work that has been queued on `stream`.
void synchronize(const Device& device, StreamHandle stream);

}  // namespace stoker::client
