#include "client/driver/stream.h"

#include "client/driver/driver_api.h"

namespace stoker::client {

Stream::Stream(const Device& device) {
  const DriverApi& api = device.driver().api();
  const ContextScope scope(device);
  CUstream stream = nullptr;
  api.check(api.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  stream_.reset(stream, [device](CUstream owned) {
    device.release([owned](const DriverApi& driver) { driver.cuStreamDestroy(owned); });
  });
}

Event::Event(const Device& device) : api_(&device.driver().api()) {
  const ContextScope scope(device);
  CUevent event = nullptr;
  api_->check(api_->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "create an event");
  event_.reset(event, [device](CUevent owned) {
    device.release([owned](const DriverApi& driver) { driver.cuEventDestroy(owned); });
  });
}

void Event::record(StreamHandle stream) const {
  api_->check(api_->cuEventRecord(event_.get(), stream), "record an event");
}

void Event::order_before(StreamHandle stream) const {
  api_->check(api_->cuStreamWaitEvent(stream, event_.get(), 0), "wait for an event");
}

void synchronize(const Device& device, StreamHandle stream) {
  const DriverApi& api = device.driver().api();
  const ContextScope scope(device);
  api.check(api.cuStreamSynchronize(stream), "finish a stream's work");
}

}  // namespace stoker::client
