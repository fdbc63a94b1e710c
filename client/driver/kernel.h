#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "client/driver/driver.h"
#include "client/driver/stream.h"

struct CUfunc_st;
struct CUlib_st;

namespace stoker::client {

struct Dim3 {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

// A kernel that is resident on a device, so that its first launch loads nothing. Copies share it.
class Kernel {
 public:
  // `image` is a cubin or PTX text, and is copied. `parameter_sizes` is how many bytes the caller
  // will pass for each parameter: a launch cannot check that, so it is checked here.
  Kernel(const Device& device, std::string_view image, std::string name,
         std::span<const size_t> parameter_sizes);

  const std::string& name() const { return name_; }

  // `parameters[i]` points to the value of parameter i. Needs a `ContextScope` for the device.
  // The simulator runs the kernel before this returns, and throws its faults from here.
  void launch(Dim3 grid, Dim3 block, StreamHandle stream, void** parameters) const;

 private:
  const DriverApi* api_;
  std::string name_;
  std::shared_ptr<CUlib_st> library_;
  CUfunc_st* function_ = nullptr;
};

}  // namespace stoker::client
