#pragma once

#include <compare>
#include <functional>
#include <memory>
#include <string>

struct CUctx_st;

namespace stoker::client {

struct DriverApi;

// A library with the CUDA driver's entry points. It is opened on first use and stays open.
//
// Everything in this folder is thread-safe, and reports a failed driver call as `Error`.
class Driver {
 public:
  // libcuda.so.1. Throws `Error` if it is missing or finds no GPU.
  static const Driver& cuda();
  // libstoker_sim.so: $STOKER_SIMULATOR, or else the one that was built or installed with us.
  static const Driver& simulator();

  // The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
  int version() const;
  int device_count() const;

  const DriverApi& api() const { return *api_; }

 private:
  explicit Driver(const DriverApi* api) : api_(api) {}

  const DriverApi* api_;
};

struct ComputeCapability {
  int major = 0;
  int minor = 0;

  auto operator<=>(const ComputeCapability&) const = default;
};

// A GPU and its primary context, which is the one that PyTorch uses. Copies share the context, and
// streams, kernels and memory keep it alive.
class Device {
 public:
  Device(const Driver& driver, int ordinal);

  const Driver& driver() const { return *driver_; }
  int ordinal() const { return ordinal_; }
  std::string name() const;
  ComputeCapability capability() const;

  // Waits for all work in the context.
  void synchronize() const;

  // For destructors: runs `action` in the context, unless the driver has already shut down.
  void release(const std::function<void(const DriverApi&)>& action) const noexcept;

 private:
  friend class ContextScope;

  const Driver* driver_;
  int ordinal_;
  int handle_ = 0;
  std::shared_ptr<CUctx_st> context_;
};

// Makes a device's context current on this thread, then restores the one that was. Only
// `Kernel::launch` needs one from its caller, so that a whole model call pays for it once.
class ContextScope {
 public:
  explicit ContextScope(const Device& device);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  const DriverApi& api_;
};

}  // namespace stoker::client
