// The entry points for events, stream capture and graphs.

#include <cuda.h>

#include <memory>
#include <optional>
#include <utility>

#include "client/simulator/kernel_node.h"
#include "client/simulator/machine.h"

namespace stoker::client::simulator {
namespace {

// A host function runs without the machine's lock, so that it can stand in for a library call.
void replay(const CapturedWork& work, const std::shared_ptr<StreamState>& stream) {
  for (const auto& node : work.nodes) {
    if (const auto* host = std::get_if<HostNode>(&node)) {
      host->function(host->data);
    } else {
      const std::scoped_lock lock(machine().mutex);
      run(machine(), std::get<KernelNode>(node), stream);
    }
  }
}

}  // namespace

extern "C" {

CUresult cuEventCreate(CUevent* event, unsigned) {
  return with_machine([&](Machine& m) { *event = m.events.add({m.current_gpu().ordinal}); });
}

CUresult cuEventDestroy(CUevent event) {
  return with_machine([&](Machine& m) { m.events.remove(event); });
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return with_machine([&](Machine& m) {
    const std::shared_ptr<StreamState>& state = m.stream(stream);
    state->refuse_capture("the simulator cannot capture an event");
    Machine::Event& event = m.events.at(handle);
    if (event.device != state->device) {
      fail(CUDA_ERROR_INVALID_HANDLE, "the event belongs to GPU {}, but {} to GPU {}", event.device,
           state->name, state->device);
    }
    event.progress = progress_of(state);
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return with_machine([&](Machine& m) {
    m.stream(stream)->refuse_capture("it cannot wait for work outside the capture");
    m.stream(stream)->wait_for(m.events.at(event).progress);
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return with_machine([&](Machine& m) {
    StreamState& state = *m.stream(stream);
    if (state.kind == StreamState::Kind::kLegacy) {
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "{} cannot be captured", state.name);
    }
    if (state.capture) fail(CUDA_ERROR_ILLEGAL_STATE, "{} is being captured already", state.name);
    state.capture = Capture{.work = {.device = state.device}, .mode = mode};
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return with_machine([&](Machine& m) {
    *graph = nullptr;
    StreamState& state = *m.stream(stream);
    if (!state.capture) fail(CUDA_ERROR_ILLEGAL_STATE, "{} is not being captured", state.name);
    if (state.capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        state.capture->thread != std::this_thread::get_id()) {
      fail(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    }
    Capture capture = std::move(*state.capture);
    state.capture.reset();
    if (capture.invalidated) {
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call broke the rules of capture");
    }
    *graph = m.graphs.add(std::make_shared<const CapturedWork>(std::move(capture.work)));
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return with_machine([&](Machine& m) {
    const std::optional<Capture>& capture = m.stream(stream)->capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  bool is_captured = false;
  const CUresult result = with_machine([&](Machine& m) {
    std::optional<Capture>& capture = m.stream_for_work(stream)->capture;
    is_captured = capture.has_value();
    if (capture) capture->work.nodes.emplace_back(HostNode{function, data});
  });
  if (result == CUDA_SUCCESS && !is_captured) function(data);
  return result;
}

CUresult cuGraphDestroy(CUgraph graph) {
  return with_machine([&](Machine& m) { m.graphs.remove(graph); });
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return with_machine([&](Machine& m) { *executable = m.executables.add(m.graphs.at(graph)); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return with_machine([&](Machine& m) { m.executables.remove(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  std::shared_ptr<const CapturedWork> work;
  std::shared_ptr<StreamState> state;
  const CUresult result = with_machine([&](Machine& m) {
    state = m.stream_for_work(stream);
    state->refuse_capture("a graph cannot be launched into it");
    work = m.executables.at(executable);
    if (work->device != state->device) {
      fail(CUDA_ERROR_INVALID_VALUE, "the graph was captured on GPU {}, but {} belongs to GPU {}",
           work->device, state->name, state->device);
    }
  });
  return result != CUDA_SUCCESS ? result : guarded([&] { replay(*work, state); });
}

}  // extern "C"

}  // namespace stoker::client::simulator
