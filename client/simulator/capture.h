#pragma once

#include <cuda.h>

#include <cstddef>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "client/simulator/host_abi.h"

namespace stoker::client::simulator {

// A launch with the values that its parameters had when it was queued. Pointers are only looked at
// when it runs, so memory that was freed in between is caught.
struct KernelNode {
  CUfunction function;
  StokerSimDim3 grid;
  StokerSimDim3 block;
  std::vector<std::string> parameters;
};

struct HostNode {
  CUhostFn function;
  void* data;
};

// What a stream was asked to do while it was being captured.
struct CapturedWork {
  int device = 0;
  std::vector<std::variant<KernelNode, HostNode>> nodes;
};

// A capture that is under way.
struct Capture {
  CapturedWork work;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  bool invalidated = false;
};

}  // namespace stoker::client::simulator
