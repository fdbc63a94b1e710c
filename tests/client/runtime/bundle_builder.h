#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::client {

using artifact::Argument;
using artifact::BufferId;
using artifact::DType;
using artifact::Expr;
using artifact::TensorType;

inline TensorType floats(artifact::Shape shape) { return {DType::kFloat32, std::move(shape)}; }
inline TensorType longs(artifact::Shape shape) { return {DType::kInt64, std::move(shape)}; }
inline Argument whole(BufferId buffer) { return {artifact::TensorRef{buffer}}; }
inline Argument window(BufferId buffer, artifact::View view) {
  return {artifact::TensorRef{buffer, std::move(view)}};
}
inline artifact::PointerArgument reads(BufferId buffer) { return {buffer}; }
inline artifact::PointerArgument fills(BufferId buffer) {
  return {buffer, artifact::PointerArgument::Access::kFill};
}
inline artifact::PointerArgument updates(BufferId buffer) {
  return {buffer, artifact::PointerArgument::Access::kUpdate};
}

// Writes a bundle of one variant by hand. Add inputs, then weights, then constants, then steps.
// Step N comes from line N + 1 of "model.py", and the graph is the plan without its launches.
class BundleBuilder {
 public:
  BundleBuilder();

  Expr symbol(std::string name, int64_t min, int64_t max);
  BufferId input(std::string name, const TensorType& type, bool mutated = false);
  void scalar_input(std::string name, Argument expected);
  BufferId weight(std::vector<std::string> names, const TensorType& type, bool mutated = false);
  BufferId constant(const std::vector<float>& values, bool mutated = false);
  BufferId buffer(const TensorType& type);

  void call(std::string op, std::vector<artifact::NamedArgument> arguments,
            std::vector<artifact::Result> results = {});
  // With one result, in a new buffer.
  BufferId call(std::string op, std::vector<artifact::NamedArgument> arguments,
                const TensorType& result);
  BufferId library(std::string op, std::vector<artifact::NamedArgument> arguments,
                   const TensorType& result);
  // A kernel, compiled by NVRTC, that runs `body` for each `i` below `count`.
  artifact::KernelChoice kernel(const std::string& parameters, const std::string& body,
                                std::vector<artifact::KernelArgument> arguments, const Expr& count);
  void launch(std::string op, std::vector<artifact::KernelChoice> choices);
  void check(Expr condition);
  void branch(artifact::Branch branch);
  // The steps so far are the setup.
  void end_setup() { variant().plan.setup_steps = static_cast<int>(variant().plan.steps.size()); }

  artifact::Bundle finish(std::vector<Argument> outputs) const;

 private:
  artifact::Variant& variant() { return bundle_.variants.front(); }
  BufferId parameter(const TensorType& type, bool mutated);
  artifact::NodeId node(std::string op);

  artifact::Bundle bundle_;
};

}  // namespace stoker::client
