#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/simulator/host_abi.h"
#include "client/simulator/kernel_source.h"

namespace stoker::client::simulator {

// A kernel's host code, loaded into this process.
class HostKernel {
 public:
  struct SharedArray {
    std::string name;
    ptrdiff_t offset;  // From `shared_anchor()`.
    size_t size;
  };

  explicit HostKernel(std::string_view cuda_source);

  const std::string& name() const { return declaration_.name; }
  std::span<const StokerSimParameter> parameters() const {
    return {kernel_->parameters, kernel_->parameter_count};
  }
  // "parameter 2 (bias)".
  std::string describe_parameter(size_t index) const;

  const std::vector<SharedArray>& shared_arrays() const { return shared_arrays_; }
  // Each host thread has its own copy of the arrays.
  std::byte* shared_anchor() const;

  // The kernel's constant tables.
  std::span<const std::byte> constants() const { return constants_; }

  void run_thread(void** parameters) const { kernel_->run_thread(parameters); }

 private:
  KernelDeclaration declaration_;
  std::shared_ptr<void> library_;
  const StokerSimKernel* kernel_ = nullptr;
  std::vector<SharedArray> shared_arrays_;
  std::span<const std::byte> constants_;
};

}  // namespace stoker::client::simulator
