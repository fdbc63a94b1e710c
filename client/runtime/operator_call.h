#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "artifact/program.h"
#include "stoker/model.h"

namespace stoker::client {

// Loads libraries that register operators as they load, and keeps them loaded.
void load_operator_libraries(std::span<const std::filesystem::path> libraries);

// Gives values to the leaves of an argument while a program runs.
class Operands {
 public:
  // `argument` is a tensor, a number, a string or None.
  virtual Value value_of(const artifact::Argument& argument) = 0;

 protected:
  ~Operands() = default;
};

// A `Call` with its operator found, its defaults filled in and its constant arguments converted.
class OperatorCall {
 public:
  // Throws `Error` if the operator is unknown, or the arguments do not fit its schema.
  OperatorCall(const artifact::Call& call, c10::Device device);

  // What the schema says of its results, with respect to its first argument.
  enum class Returns : uint8_t { kNew, kView, kSelf };
  Returns returns() const;

  // Throws `Error` if the schema has an effect that the compiler did not know of: it writes an
  // argument that the call does not mark as written, or it is not ATen's and returns a view.
  void require_known_effects() const;

  // Lists among the results are flattened.
  std::vector<Value> operator()(Operands& operands) const;
  // Takes the operands now, and makes the call later, any number of times.
  std::function<std::vector<Value>()> bind(Operands& operands) const;

 private:
  struct Resolved;
  std::shared_ptr<const Resolved> resolved_;
};

}  // namespace stoker::client
