#pragma once

#include <memory>

#include "client/driver/driver.h"

struct CUevent_st;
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

// A point in one stream's work that another can wait for. Copies share it.
class Event {
 public:
  explicit Event(const Device& device);

  // Both need a `ContextScope`, and neither makes the host wait.
  void record(StreamHandle stream) const;
  // Later work on `stream` follows the last `record`, if there was one.
  void order_before(StreamHandle stream) const;

 private:
  const DriverApi* api_;
  std::shared_ptr<CUevent_st> event_;
};

// Waits for the work that has been queued on `stream`.
void synchronize(const Device& device, StreamHandle stream);

}  // namespace stoker::client
