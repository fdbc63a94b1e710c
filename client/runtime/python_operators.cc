// The Python package's way in. Operators, unlike an extension module, need no libpython.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "client/runtime/instance.h"

namespace stoker::client {
namespace {

using c10::IValue;
using Stack = std::vector<IValue>;

class Registry {
 public:
  // Never destroyed: at exit the driver and LibTorch may already be gone.
  static Registry& get() {
    static auto* registry = new Registry;
    return *registry;
  }

  int64_t add(std::shared_ptr<Instance> instance) {
    const std::scoped_lock lock(mutex_);
    instances_[++last_handle_] = std::move(instance);
    return last_handle_;
  }

  std::shared_ptr<Instance> find(const IValue& handle) {
    const std::scoped_lock lock(mutex_);
    const auto entry = instances_.find(handle.toInt());
    if (entry == instances_.end()) throw Error("the model has been unloaded");
    return entry->second;
  }

  void remove(const IValue& handle) {
    const std::shared_ptr<Instance> outlives_lock = find(handle);
    const std::scoped_lock lock(mutex_);
    instances_.erase(handle.toInt());
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<Instance>> instances_;
  int64_t last_handle_ = 0;
};

Value from_python(const IValue& value) {
  if (value.isTensor()) return value.toTensor();
  if (value.isBool()) return value.toBool();
  if (value.isInt()) return value.toInt();
  if (value.isDouble()) return value.toDouble();
  if (value.isString()) return value.toStringRef();
  if (value.isNone()) return {};
  throw GuardError("an input is neither a tensor, a number, a string nor None");
}

IValue to_python(const Value& value) {
  return std::visit(
      []<class T>(const T& alternative) {
        if constexpr (std::is_same_v<T, std::monostate>) {
          return IValue();
        } else {
          return IValue(alternative);
        }
      },
      value);
}

Stack load(const Stack& arguments) {
  LoadOptions options{.weights = std::filesystem::path(arguments[1].toStringRef()),
                      .device = arguments[4].toStringRef(),
                      .cuda_graphs = arguments[5].toBool()};
  if (const auto names = arguments[2].toListRef(); !names.empty()) {
    TensorMap& tensors = options.weights.emplace<TensorMap>();
    for (size_t i = 0; i < names.size(); ++i) {
      tensors[names[i].toStringRef()] = arguments[3].toListRef().at(i).toTensor();
    }
  }
  return {Registry::get().add(std::make_shared<Instance>(arguments[0].toStringRef(), options))};
}

Stack describe(const Stack& arguments) {
  const std::shared_ptr<Instance> instance = Registry::get().find(arguments[0]);
  std::vector<std::string> output_structures;
  for (const artifact::Variant& variant : instance->bundle().variants) {
    output_structures.push_back(variant.signature.output_structure);
  }
  const artifact::Signature& signature = instance->bundle().variants.front().signature;
  return {instance->device().str(), signature.parameter_names, signature.input_structure,
          output_structures};
}

Stack call(const Stack& arguments) {
  const c10::ArrayRef<IValue> given = arguments[1].toListRef();
  std::vector<Value> inputs;
  inputs.reserve(given.size());
  for (const IValue& input : given) inputs.push_back(from_python(input));
  const Instance::Outcome outcome = Registry::get().find(arguments[0])->call(inputs);
  c10::impl::GenericList outputs(c10::AnyType::get());
  for (const Value& output : outcome.outputs) outputs.push_back(to_python(output));
  return {static_cast<int64_t>(outcome.variant), outputs};
}

Stack warmup(const Stack& arguments) {
  Registry::get().find(arguments[0])->warmup();
  return {};
}

Stack flags(const Stack& arguments) {
  c10::List<std::string> names;
  c10::impl::GenericList values(c10::AnyType::get());
  for (const auto& [name, value] : Registry::get().find(arguments[0])->flags().attributes()) {
    names.push_back(name);
    values.push_back(to_python(value));
  }
  return {names, values};
}

Stack set_flag(const Stack& arguments) {
  Registry::get()
      .find(arguments[0])
      ->flags()
      .set_attribute(arguments[1].toStringRef(), from_python(arguments[2].toListRef().at(0)));
  return {};
}

Stack check(const Stack& arguments) {
  Registry::get().find(arguments[0])->check();
  return {};
}

Stack reset_state(const Stack& arguments) {
  Registry::get().find(arguments[0])->reset_state();
  return {};
}

Stack unload(const Stack& arguments) {
  Registry::get().remove(arguments[0]);
  return {};
}

// Python sees every exception as a RuntimeError, so the message carries the class.
template <Stack (*function)(const Stack&)>
void boxed(const c10::OperatorHandle& op, Stack* stack) {
  const Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  try {
    for (IValue& result : function(arguments)) stack->push_back(std::move(result));
  } catch (const GuardError& error) {
    throw std::runtime_error(std::string("GuardError: ") + error.what());
  } catch (const Error& error) {
    throw std::runtime_error(std::string("Error: ") + error.what());
  }
}

template <Stack (*function)(const Stack&)>
void define(torch::Library& library, const char* schema) {
  library.def(schema, torch::CppFunction::makeFromBoxedFunction<&boxed<function>>());
}

}  // namespace

TORCH_LIBRARY(stoker, library) {
  define<load>(library,
               "load(str bundle, str weights, str[] names, Any[] tensors, str device, "
               "bool cuda_graphs=False) -> int");
  define<describe>(library, "describe(int model) -> (str, str[], str, str[])");
  define<call>(library, "call(int model, Any[] inputs) -> (int, Any[])");
  define<warmup>(library, "warmup(int model) -> ()");
  define<flags>(library, "flags(int model) -> (str[], Any[])");
  define<set_flag>(library, "set_flag(int model, str name, Any[] value) -> ()");
  define<check>(library, "check(int model) -> ()");
  define<reset_state>(library, "reset_state(int model) -> ()");
  define<unload>(library, "unload(int model) -> ()");
}

}  // namespace stoker::client
