#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <functional>
#include <memory>
#include <shared_mutex>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "client/driver/driver.h"
#include "client/driver/stream.h"
#include "stoker/model.h"

namespace stoker::client {

// A tensor that kernels may address for as long as this lives.
struct DeviceTensor {
  at::Tensor tensor;
  std::shared_ptr<void> registration;
};

using StreamWork = c10::function_ref<void(StreamHandle)>;

// Captures graphs, and keeps them and the memory that was allocated while they were captured.
// They may share that memory, so they must take turns, and none may expect its contents to last.
// Both methods need `Backend::enter`.
class Recorder {
 public:
  virtual ~Recorder() = default;

  // Runs nothing that `work` queues, and returns the graph's number.
  virtual size_t record(StreamWork work) = 0;
  virtual void replay(size_t graph, StreamHandle stream) = 0;
};

// Hold it to capture or destroy a graph. PyTorch allows one capture at a time in a process, and
// waiting for the device would spoil it.
std::shared_mutex& capture_mutex();

// An ATen call, for the simulator to check and run.
struct SimulatedCall {
  struct Operand {
    std::string_view name;
    at::Tensor tensor;
    bool written;
  };

  std::string_view op;
  std::vector<Operand> operands;
  std::function<std::vector<Value>()> run;
};

// Joins LibTorch's side of a device (memory, operators) to the driver's (kernels, streams).
class Backend {
 public:
  // `name` is "cuda", "cuda:N", "sim" or "sim:N". The simulator poses as a GPU that `bundle` was
  // built for.
  static std::unique_ptr<Backend> open(std::string_view name, const artifact::Bundle& bundle);
  virtual ~Backend() = default;

  const Device& device() const { return device_; }
  c10::Device torch_device() const { return torch_device_; }
  virtual bool simulated() const { return false; }

  // Runs `work` on this device, with the caller's current stream, which library calls are on too.
  virtual void enter(StreamWork work) const = 0;
  // Waits for all work on the device.
  void synchronize() const;
  virtual std::unique_ptr<Recorder> make_recorder() const = 0;

  // Its memory can be used again as soon as the tensor is gone, in the order of the current stream.
  virtual at::Tensor allocate(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                              c10::ScalarType type) const;
  // Zeros in host memory that kernels can write.
  virtual std::shared_ptr<unsigned[]> allocate_host_words(size_t count) const = 0;

  virtual void copy_into(const at::Tensor& destination, const at::Tensor& source) const;
  virtual void fill_with_zeros(const at::Tensor& tensor) const;

  // Whether a dense tensor is on the device and aligned for 128-bit accesses.
  virtual bool can_address(const at::Tensor& tensor) const;
  // Both give a tensor that kernels can address, with these strides. `conform` copies only if it
  // has to.
  DeviceTensor copy(const at::Tensor& source, c10::IntArrayRef strides) const;
  DeviceTensor conform(at::Tensor source, c10::IntArrayRef strides) const;

  // The rest keep the simulator's books, and are never called on a GPU.
  virtual void require_cuda_has(const artifact::Call& /*call*/,
                                const artifact::Program& /*plan*/) const {}
  virtual void require_written(const at::Tensor& /*tensor*/, std::string_view /*what*/) const {}
  // Gives part of an arena the bounds of one buffer, until the result is destroyed.
  virtual std::shared_ptr<void> claim(void* /*data*/, size_t /*size*/) const { return {}; }
  // While a graph is being captured, the results will be written to what `allocate_results` gives.
  virtual std::vector<Value> simulate(
      const SimulatedCall& call,
      c10::function_ref<std::vector<Value>()> /*allocate_results*/) const {
    return call.run();
  }

 protected:
  Backend(Device device, c10::Device torch_device)
      : device_(std::move(device)), torch_device_(torch_device) {}

 private:
  virtual std::shared_ptr<void> register_memory(const at::Tensor& /*dense*/) const { return {}; }

  Device device_;
  c10::Device torch_device_;
};

// Without an index, PyTorch's current device.
std::unique_ptr<Backend> open_cuda(std::optional<int> index);
std::unique_ptr<Backend> open_simulator(int index, const artifact::Bundle& bundle);

}  // namespace stoker::client
