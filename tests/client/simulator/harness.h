#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/driver/kernel.h"
#include "client/driver/simulator.h"

namespace stoker::client {

// NVRTC's cubin for an "sm_" target, or its PTX for a "compute_" one.
std::string nvrtc_image(const std::string& source, const std::string& target = "sm_80");

// The source of a kernel named k, which may use `Vector<T, N>`, and `i` for its thread's index.
std::string kernel_source(std::string_view parameters, std::string_view body,
                          std::string_view helpers = "");

// The message of the `Error` that `action` throws, or "no error".
std::string error_of(const std::function<void()>& action);

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

// Simulated memory that lives as long as the test.
class SimulatorTest : public testing::Test {
 protected:
  template <class T>
  T* unwritten(size_t count) {
    return static_cast<T*>(memory_.emplace_back(simulator::allocate(count * sizeof(T))).get());
  }

  template <class T>
  T* holding(const std::vector<T>& values) {
    T* data = unwritten<T>(values.size());
    std::copy(values.begin(), values.end(), data);
    simulator::mark_written(data, values.size() * sizeof(T));
    return data;
  }

  float* ones(size_t count) { return holding(std::vector<float>(count, 1)); }

  template <class T>
  static std::vector<T> values(const T* data, size_t count) {
    simulator::require_written(data, count * sizeof(T), "the result");
    return {data, data + count};
  }

  Kernel load(const std::string& source, const std::vector<size_t>& parameter_sizes,
              const std::string& target = "sm_80") const;

  // Compiles, loads and launches the kernel k.
  template <class... Arguments>
  void run(const std::string& source, Dim3 grid, Dim3 block, Arguments... arguments) {
    void* parameters[] = {static_cast<void*>(&arguments)..., nullptr};
    load(source, {sizeof(Arguments)...}).launch(grid, block, nullptr, parameters);
  }

  template <class... Arguments>
  std::string fault(const std::string& source, Dim3 grid, Dim3 block, Arguments... arguments) {
    return error_of([&] { run(source, grid, block, arguments...); });
  }

  Device device_ = simulator::device({8, 0});
  ContextScope context_{device_};

 private:
  ScopedVariable cache_{"STOKER_CACHE_DIR", testing::TempDir() + "store"};
  std::vector<std::shared_ptr<void>> memory_;
};

// Runs each test with $STOKER_SIM_ORDER set to its parameter.
class EitherOrderTest : public SimulatorTest, public testing::WithParamInterface<const char*> {
  ScopedVariable order_{"STOKER_SIM_ORDER", GetParam()};
};

}  // namespace stoker::client
