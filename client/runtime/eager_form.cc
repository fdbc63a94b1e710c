#include "client/runtime/eager_form.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "artifact/error.h"

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::Call;
using artifact::DType;

// Adds it if it is absent.
Argument& argument_named(Call& call, const std::string& name) {
  const auto found = std::ranges::find(call.arguments, name, &artifact::NamedArgument::name);
  if (found != call.arguments.end()) return found->value;
  return call.arguments.emplace_back(artifact::NamedArgument{.name = name}).value;
}

bool is_widened(DType dtype) {
  return is_float(dtype) || dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2;
}

void widen_types(Call& call, const artifact::Program& graph) {
  const auto* result =
      call.results.empty() ? nullptr : std::get_if<artifact::BufferResult>(&call.results.front());
  const auto* self =
      call.arguments.empty() ? nullptr : call.arguments[0].value.as<artifact::TensorRef>();
  std::optional<DType> from;
  std::optional<DType> to;
  if (self) from = graph.buffers[self->buffer].type.dtype;
  if (result) to = graph.buffers[result->buffer].type.dtype;

  if (call.op == "aten.view.dtype") {
    if (from && is_widened(*from)) throw Error("it reads the bits of a floating type");
    return;
  }
  // Another type would draw other numbers from the same seed. The result is widened afterwards.
  if (call.op.starts_with("aten.rand")) {
    if (to) argument_named(call, "dtype") = {*to};
    return;
  }
  for (artifact::NamedArgument& argument : call.arguments) {
    const auto* dtype = argument.value.as<DType>();
    if (dtype && is_widened(*dtype)) argument.value = {DType::kFloat64};
    if (dtype && *dtype == DType::kComplex64) argument.value = {DType::kComplex128};
  }
  // A cast between two floating types must still copy, though both are now the same.
  if (call.op.starts_with("aten.to.") && from != to) {
    argument_named(call, "copy") = {artifact::Condition{1}};
  }
}

}  // namespace

Call eager_form(Call call, const artifact::Program& graph, Precision precision) {
  // The export drops a `contiguous()` that was free on the CPU. `reshape` views where `view` would.
  if (call.op == "aten.view.default" || call.op == "aten._unsafe_view.default") {
    call.op = "aten.reshape.default";
    for (artifact::NamedArgument& argument : call.arguments) {
      if (argument.name == "size") argument.name = "shape";
    }
  }
  if (precision == Precision::kFloat64) widen_types(call, graph);
  return call;
}

}  // namespace stoker::client
