#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <bit>
#include <memory>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

// What the templates of stoker/jit.h need. None of it is for callers.
namespace stoker {

struct JitOptions;
struct JitCounts;

namespace detail {

class CaptureProgram;

using Tensors = std::span<const at::Tensor>;

// So that Stoker need not include torch/torch.h, which takes long to compile.
template <class T>
concept Module = requires(T module) { module->named_parameters(); };

struct CallKey {
  std::vector<at::Tensor> tensors;
  std::vector<int64_t> numbers;

  void add(const at::Tensor& tensor) { tensors.push_back(tensor); }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void add(Number number) {
    constexpr bool kIsReal = std::is_floating_point_v<Number>;
    using Wide = std::conditional_t<kIsReal, double, int64_t>;
    // An overloaded function may tell 1 from 1u and true, and a number's place matters too.
    constexpr int kType = sizeof(Number) * 8 + kIsReal * 4 + std::is_signed_v<Number> * 2 +
                          std::is_same_v<Number, bool>;
    numbers.insert(numbers.end(),
                   {kType, std::ssize(tensors), std::bit_cast<int64_t>(static_cast<Wide>(number))});
  }
};

// Which submodules a module has, and the mode of each.
template <class Function>
void add_modules(const Function& function, std::vector<int64_t>& key) {
  if constexpr (Module<Function>) {
    key.insert(key.end(), {reinterpret_cast<intptr_t>(&*function), function->is_training()});
    for (const auto& child : function->children()) add_modules(child, key);
  }
}

at::Tensor tensor_for(const auto& /*name*/) { return {}; }

// Calls the function, with the next of `tensors` in place of each argument that is a tensor.
template <class Function, class... Arguments>
auto invoke_on(Function& function, Tensors tensors, const Arguments&... arguments) {
  [[maybe_unused]] auto next = tensors.begin();
  [[maybe_unused]] const auto replace = [&]<class T>(const T& argument) -> T {
    if constexpr (std::is_same_v<T, at::Tensor>) return *next++;
    return argument;
  };
  std::tuple<Arguments...> replaced{replace(arguments)...};
  if constexpr (Module<Function>) {
    return std::apply([&](auto&... given) { return function->forward(given...); }, replaced);
  } else {
    return std::apply(function, replaced);
  }
}

template <class Result>
std::vector<at::Tensor> flatten(Result result) {
  if constexpr (std::is_same_v<Result, at::Tensor>) {
    return {std::move(result)};
  } else if constexpr (std::is_same_v<Result, std::vector<at::Tensor>>) {
    return result;
  } else {
    return std::apply([](auto&... items) { return std::vector<at::Tensor>{items...}; }, result);
  }
}

template <class Result>
Result unflatten(std::vector<at::Tensor> tensors) {
  if constexpr (std::is_same_v<Result, at::Tensor>) {
    return std::move(tensors.front());
  } else if constexpr (std::is_same_v<Result, std::vector<at::Tensor>>) {
    return tensors;
  } else {
    Result result;
    auto next = tensors.begin();
    std::apply([&](auto&... items) { ((items = std::move(*next++)), ...); }, result);
    return result;
  }
}

class Engine {
 public:
  using Run = c10::function_ref<std::vector<at::Tensor>(Tensors)>;

  explicit Engine(const JitOptions& options);
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  std::vector<at::Tensor> call(const CallKey& call, Run run);
  void check();
  void forget_traces();
  JitCounts counts() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail
}  // namespace stoker
