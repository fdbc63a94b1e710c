#pragma once

#include <mutex>

#include "client/driver/graph.h"
#include "client/driver/stream.h"

namespace stoker::client {

// Makes work on shared device memory take turns, whichever threads and streams it comes from.
class Turns {
 public:
  explicit Turns(const Device& device) : device_(device), last_(device) {}

  // What `work` queues on `stream` follows all earlier turns. A stream that the caller is capturing
  // cannot wait for those, and `work` is told so. Needs a `ContextScope`.
  template <class Work>
  void take(StreamHandle stream, const Work& work) {
    const std::scoped_lock lock(mutex_);
    if (is_capturing(device_, stream)) return work(/*is_captured=*/true);
    last_.order_before(stream);
    try {
      work(/*is_captured=*/false);
    } catch (...) {
      last_.record(stream);
      throw;
    }
    last_.record(stream);
  }

 private:
  Device device_;
  std::mutex mutex_;
  Event last_;
};

}  // namespace stoker::client
