#include "client/driver/driver.h"

#include <fmt/format.h>

#include <array>

#include "artifact/error.h"
#include "client/driver/driver_api.h"
#include "client/driver/simulator_path.h"

namespace stoker::client {

const Driver& Driver::cuda() {
  static const DriverApi api = DriverApi::open_cuda();
  static const Driver driver(&api);
  return driver;
}

const Driver& Driver::simulator() {
  static const DriverApi api = DriverApi::open_simulator(simulator_path());
  static const Driver driver(&api);
  return driver;
}

int Driver::version() const {
  int version = 0;
  api_->check(api_->cuDriverGetVersion(&version), "read the driver's version");
  return version;
}

int Driver::device_count() const {
  int count = 0;
  api_->check(api_->cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

Device::Device(const Driver& driver, int ordinal) : driver_(&driver), ordinal_(ordinal) {
  if (const int count = driver.device_count(); ordinal < 0 || ordinal >= count) {
    throw Error(fmt::format(
        "there is no GPU {}: the driver sees {}, numbered from 0.\nChoose another device, or check "
        "CUDA_VISIBLE_DEVICES.",
        ordinal, count));
  }
  const DriverApi& api = driver.api();
  api.check(api.cuDeviceGet(&handle_, ordinal), "open the GPU");
  CUcontext context = nullptr;
  api.check(api.cuDevicePrimaryCtxRetain(&context, handle_), "create a context on the GPU");
  context_.reset(context,
                 [&api, handle = handle_](CUcontext) { api.cuDevicePrimaryCtxRelease(handle); });
}

std::string Device::name() const {
  const DriverApi& api = driver_->api();
  std::array<char, 256> name{};
  api.check(api.cuDeviceGetName(name.data(), name.size() - 1, handle_), "read the GPU's name");
  return name.data();
}

ComputeCapability Device::capability() const {
  const DriverApi& api = driver_->api();
  const auto read = [&](CUdevice_attribute attribute) {
    int value = 0;
    api.check(api.cuDeviceGetAttribute(&value, attribute, handle_), "read the GPU's capability");
    return value;
  };
  return {.major = read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
          .minor = read(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)};
}

void Device::synchronize() const {
  const ContextScope scope(*this);
  driver_->api().check(driver_->api().cuCtxSynchronize(), "finish the GPU's work");
}

void Device::release(const std::function<void(const DriverApi&)>& action) const noexcept {
  const DriverApi& api = driver_->api();
  if (api.cuCtxPushCurrent(context_.get()) != CUDA_SUCCESS) return;
  action(api);
  CUcontext popped = nullptr;
  api.cuCtxPopCurrent(&popped);
}

ContextScope::ContextScope(const Device& device) : api_(device.driver().api()) {
  api_.check(api_.cuCtxPushCurrent(device.context_.get()), "make the GPU's context current");
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  api_.cuCtxPopCurrent(&popped);
}

}  // namespace stoker::client
