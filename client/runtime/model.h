#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "stoker/error.h"

// An installed tree has this header, which refuses another LibTorch than its own.
#if __has_include("stoker/libtorch_check.h")
#include "stoker/libtorch_check.h"
#endif

namespace stoker {
namespace client {
class Instance;
}

// One leaf of a call's arguments or of its result. `std::monostate` is Python's None.
using Value = std::variant<std::monostate, at::Tensor, bool, int64_t, double, std::string>;

using TensorMap = std::map<std::string, at::Tensor>;

struct LoadOptions {
  // A .safetensors or .pt2 file, a sharded checkpoint's index or folder, or tensors on any device.
  // They are named as in `state_dict()`.
  std::variant<std::filesystem::path, TensorMap> weights;
  // "cuda" (the current device), "cuda:N", or "sim" (the simulator, which takes CPU tensors).
  std::string device = "cuda";
  // Shared libraries that register custom operators. They stay loaded.
  std::vector<std::filesystem::path> libraries;
  // Replays a CUDA graph for each shape that repeats, in place of queueing its kernels one by one.
  bool cuda_graphs = false;
};

// A compiled model, ready to run on one device.
//
// Ownership: a model has its own copy of the weights, and of any state such as a KV cache. Outputs
// belong to the caller. They may alias inputs, as in eager, but never the model's own memory.
//
// Thread safety: any thread may call any method. Calls run concurrently, unless the model has
// state or replays CUDA graphs: those take turns, also when they come on different streams.
//
// Failures throw `stoker::Error`, and inputs outside the guards throw `stoker::GuardError`.
class Model {
 public:
  static Model load(const std::filesystem::path& bundle, const LoadOptions& options = {});

  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();  // waits for the device

  // Queues the model on the current CUDA stream, without gradients. Inputs follow `input_names()`,
  // and outputs the flattened result. A number in the result becomes a CPU tensor of rank 0, and
  // None or a string an undefined tensor.
  std::vector<at::Tensor> operator()(std::initializer_list<Value> inputs);
  std::vector<at::Tensor> operator()(const std::vector<at::Tensor>& inputs);
  // The same, but every output keeps its type.
  std::vector<Value> call(std::span<const Value> inputs);

  // Does ahead of time what would slow down the first calls: runs the hot shapes on made-up inputs,
  // and with `cuda_graphs` captures them. It leaves the state as it is, and waits for the stream.
  void warmup();
  // Waits for the device, and throws if a kernel met an index out of range or divided an integer by
  // zero. Otherwise the first call after that kernel has run throws. Either way it is thrown once.
  void check();
  // Gives the state the values that it was loaded with.
  void reset_state();
  // Chooses the variant for a value of a module attribute in the rule's `flags`, for later calls.
  void set_flag(const std::string& name, const Value& value);

  std::vector<std::string> input_names() const;
  c10::Device device() const;  // where inputs must be

 private:
  explicit Model(std::unique_ptr<client::Instance> instance);

  std::unique_ptr<client::Instance> instance_;
};

}  // namespace stoker
