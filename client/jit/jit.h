#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stoker/error.h"
#include "stoker/jit_detail.h"

// An installed tree has this header, which refuses another LibTorch than its own.
#if __has_include("stoker/libtorch_check.h")
#include "stoker/libtorch_check.h"
#endif

// Models in C++. A *function* here is anything callable, or a `torch::nn` module holder or
// `std::shared_ptr` to a module. It takes tensors, and returns one or a tuple, pair or vector of
// them. docs/cpp.md says what it may do.
namespace stoker {

struct JitOptions {
  // "cuda" (the current device), "cuda:N", or "sim" (the simulator, which takes CPU tensors).
  std::string device = "cuda";
};

struct JitCounts {
  int64_t traces = 0;
  int64_t programs = 0;          // distinct graphs, each for any number of shapes
  int64_t kernels_compiled = 0;  // those that no cache had
};

// A function that runs as compiled kernels.
//
// Ownership: it keeps the function. It neither copies nor keeps alive the tensors that the function
// reaches, and reads their current values in each call. Outputs belong to the caller.
//
// Thread safety: any thread may call it. Calls run concurrently, but all wait while one traces or
// compiles. As in eager, the caller orders calls that write a shared tensor.
//
// Failures throw `stoker::Error`.
template <class Function>
class Jit {
 public:
  Jit(Function function, const JitOptions& options)
      : function_(std::move(function)), engine_(options) {}

  // Takes tensors, and numbers. Each value of a number is traced apart.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) {
    detail::CallKey key;
    (key.add(arguments), ...);
    detail::add_modules(function_, key.numbers);
    const auto run = [&](detail::Tensors tensors) {
      return detail::flatten(detail::invoke_on(function_, tensors, arguments...));
    };
    using Result = decltype(detail::invoke_on(function_, {}, arguments...));
    return detail::unflatten<Result>(engine_.call(key, run));
  }

  // Waits for the device, and throws if a kernel met an index out of range or divided an integer by
  // zero. Otherwise a later call throws.
  void check() { engine_.check(); }
  // Has the next calls trace again. Call it when a C++ value that the function reads has changed.
  void forget_traces() { engine_.forget_traces(); }
  JitCounts counts() const { return engine_.counts(); }

 private:
  Function function_;
  detail::Engine engine_;
};

// Traces the function at each new shape, and compiles it when no earlier program is the same there.
template <class Function>
Jit<Function> jit(Function function, const JitOptions& options = {}) {
  return {std::move(function), options};
}

// A function, and the names that the Bazel rule's `inputs` has for its parameters. A module is put
// in eval mode, and its parameters and buffers are the weights.
class CcModel {
 public:
  template <class Function, class... Names>
  CcModel(Function function, const Names&... names) : inputs_{names...} {
    if constexpr (detail::Module<Function>) {
      function->eval();
      for (const auto& state : {function->named_parameters(), function->named_buffers()}) {
        for (const auto& item : state) weights_.emplace_back(item.key(), item.value());
      }
    }
    using Result = decltype(detail::invoke_on(function, {}, detail::tensor_for(names)...));
    returns_tuple_ = !std::is_same_v<Result, at::Tensor>;
    run_ = [function = std::make_shared<Function>(std::move(function))](detail::Tensors tensors) {
      return detail::flatten(
          detail::invoke_on(*function, tensors, detail::tensor_for(sizeof(Names))...));
    };
  }

 private:
  friend class detail::CaptureProgram;

  std::vector<std::string> inputs_;
  std::vector<std::pair<std::string, at::Tensor>> weights_;
  bool returns_tuple_ = false;
  std::function<std::vector<at::Tensor>(detail::Tensors)> run_;
};

}  // namespace stoker

// The library that a rule names as its `cc_model` defines this:
//
//   stoker::CcModel stoker_model() { return {Encoder(), "input_ids", "attention_mask"}; }
stoker::CcModel stoker_model();
