#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string_view>

#include "artifact/bundle.h"
#include "client/driver/driver.h"
#include "client/driver/stream.h"

namespace stoker::client {

// A tensor that kernels may address for as long as this lives.
struct DeviceTensor {
  at::Tensor tensor;
  std::shared_ptr<void> registration;
};

// Joins LibTorch's side of a device (memory, operators) to the driver's (kernels, streams).
class Backend {
 public:
  // `name` is "cuda", "cuda:N" or "sim". The simulator poses as a GPU that `bundle` was built for.
  static std::unique_ptr<Backend> open(std::string_view name, const artifact::Bundle& bundle);
  virtual ~Backend() = default;

  const Device& device() const { return device_; }
  c10::Device torch_device() const { return torch_device_; }
  bool simulated() const { return torch_device_.is_cpu(); }

  // Runs `work` on this device, with the stream that its library calls will be ordered on.
  virtual void enter(const std::function<void(StreamHandle)>& work) const = 0;

  virtual at::Tensor allocate(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                              c10::ScalarType type) const = 0;
  // Zeros in host memory that kernels can write.
  virtual std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const = 0;

  // Both give a tensor that is on the device, aligned for 128-bit accesses, and has these strides.
  // `conform` copies only if it has to.
  DeviceTensor copy(const at::Tensor& source, c10::IntArrayRef strides) const;
  DeviceTensor conform(at::Tensor source, c10::IntArrayRef strides) const;

  // The rest keep the simulator's books, and do nothing on a GPU.
  virtual void require_written(const at::Tensor& /*tensor*/, std::string_view /*what*/) const {}
  virtual void mark_written(const at::Tensor& /*tensor*/) const {}
  virtual void require_cuda_has(const artifact::Call& /*call*/,
                                const artifact::Program& /*plan*/) const {}
  // May give a call's result another layout, as cuDNN may.
  virtual void vary_layout(at::Tensor& /*result*/) const {}

 protected:
  Backend(Device device, c10::Device torch_device)
      : device_(std::move(device)), torch_device_(torch_device) {}

 private:
  virtual std::shared_ptr<void> register_memory(const at::Tensor& /*dense*/) const { return {}; }

  Device device_;
  c10::Device torch_device_;
};

}  // namespace stoker::client
