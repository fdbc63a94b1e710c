#pragma once

#include <c10/core/TensorImpl.h>

#include <optional>
#include <utility>
#include <vector>

namespace stoker::compiler {

// Has CPU tensors say that they are on a GPU. A model holds its weights itself, so nothing can
// stand in for them as a `TracedTensor` does for an input. No operator may see them while it is on.
class GpuDisguise {
 public:
  static inline const c10::Device kDevice{c10::kCUDA, 0};

  // The tensor must outlive this.
  void add(c10::TensorImpl& tensor) { tensors_.emplace_back(&tensor, tensor.device()); }

  void put_on() const {
    for (const auto& [tensor, device] : tensors_) Access::device_of(*tensor) = kDevice;
  }
  void take_off() const {
    for (const auto& [tensor, device] : tensors_) Access::device_of(*tensor) = device;
  }

 private:
  // LibTorch changes a tensor's device only together with its storage.
  struct Access : c10::TensorImpl {
    static std::optional<c10::Device>& device_of(TensorImpl& tensor) {
      return tensor.*&Access::device_opt_;
    }
  };

  std::vector<std::pair<c10::TensorImpl*, c10::Device>> tensors_;
};

}  // namespace stoker::compiler
