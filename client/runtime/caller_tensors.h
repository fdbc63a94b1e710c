#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <forward_list>
#include <span>
#include <string_view>

#include "artifact/bundle.h"
#include "client/runtime/frame.h"

namespace stoker::client {

// All that the guards can see of a call's inputs, as bytes. It allocates only for long calls.
class ShapeKey {
 public:
  ShapeKey(std::span<const Value> inputs, c10::Device device);

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(int64_t)};
  }

 private:
  c10::SmallVector<int64_t, 64> words_;
};

// Throws `Error` for a tensor that is sparse, nested or on another device.
void require_dense_on(c10::Device device, const at::Tensor& tensor);

// The tensors among one call's inputs, as the plan's first parameters. Those that kernels cannot
// take as they are, are copied. The inputs must outlive this.
class CallerTensors {
 public:
  // Throws `GuardError` if one that the plan writes shares memory.
  CallerTensors(std::span<const Value> inputs, const artifact::Variant& variant,
                const Backend& backend);

  LentTensors added_to(LentTensors others) const;
  // Passes the plan's writes on to the caller's own tensors.
  void write_back() const;
  // Moves an output that views an input's buffer onto the caller's own tensor.
  at::Tensor as_view_of_original(const at::Tensor& output, artifact::BufferId buffer) const;

 private:
  struct Input {
    const std::string* name;
    const at::Tensor* original;
    const at::Tensor* used;
    bool mutated;
  };

  void require_unshared(const Input& written) const;

  c10::SmallVector<Input, 8> inputs_;
  std::forward_list<DeviceTensor> conformed_;
};

}  // namespace stoker::client
