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

void synchronize(const Device& device, StreamHandle stream) {
  const DriverApi& api = device.driver().api();
  const ContextScope scope(device);
  api.check(api.cuStreamSynchronize(stream), "finish a stream's work");
}

}  // namespace stoker::client
