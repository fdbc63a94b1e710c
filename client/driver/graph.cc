#include "client/driver/graph.h"

#include <exception>

#include "client/driver/driver_api.h"

namespace stoker::client {

Graph::Graph(const Device& device, StreamHandle stream, const std::function<void()>& work)
    : api_(&device.driver().api()) {
  const ContextScope scope(device);
  api_->check(api_->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
              "start a capture");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  CUgraph captured = nullptr;
  const CUresult ended = api_->cuStreamEndCapture(stream, &captured);
  const std::unique_ptr<CUgraph_st, decltype(api_->cuGraphDestroy)> graph(captured,
                                                                          api_->cuGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  api_->check(ended, "finish a capture");

  CUgraphExec executable = nullptr;
  api_->check(api_->cuGraphInstantiate(&executable, graph.get(), 0), "instantiate a graph");
  executable_.reset(executable, [device](CUgraphExec owned) {
    device.release([owned](const DriverApi& api) { api.cuGraphExecDestroy(owned); });
  });
}

void Graph::launch(StreamHandle stream) const {
  api_->check(api_->cuGraphLaunch(executable_.get(), stream), "replay a graph");
}

bool is_capturing(const Device& device, StreamHandle stream) {
  const DriverApi& api = device.driver().api();
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  api.check(api.cuStreamIsCapturing(stream, &status), "ask whether the stream is being captured");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void queue_on_host(const Device& device, StreamHandle stream, void (*function)(void*), void* data) {
  const DriverApi& api = device.driver().api();
  api.check(api.cuLaunchHostFunc(stream, function, data), "queue work for the host");
}

}  // namespace stoker::client
