#pragma once

#include <functional>
#include <memory>

#include "client/driver/driver.h"
#include "client/driver/stream.h"

struct CUgraphExec_st;

namespace stoker::client {

// Work that was captured from a stream, and can be queued again as a whole. Copies share it.
class Graph {
 public:
  // Records what `work` queues on `stream`, and runs none of it. The stream is usable afterwards,
  // even if `work` throws.
  Graph(const Device& device, StreamHandle stream, const std::function<void()>& work);

  // Needs a `ContextScope`.
  void launch(StreamHandle stream) const;

 private:
  const DriverApi* api_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

// Whether work on `stream` is being recorded instead of run. Needs a `ContextScope`.
bool is_capturing(const Device& device, StreamHandle stream);

// Queues `function(data)` on the host, in `stream`'s order. Needs a `ContextScope`.
void queue_on_host(const Device& device, StreamHandle stream, void (*function)(void*), void* data);

}  // namespace stoker::client
