#include "cli/runner/compare_values.h"

#include <ATen/ops/view_as_real.h>

#include <utility>

#include "client/runtime/executor.h"
#include "client/runtime/tensors.h"

namespace stoker::cli {
namespace {

at::Tensor as_doubles(const at::Tensor& tensor) {
  const at::Tensor wide = client::on_host(tensor).to(client::widen(tensor.scalar_type()));
  return wide.is_complex() ? at::view_as_real(wide) : wide;
}

std::span<const double> elements(const at::Tensor& doubles) {
  return {doubles.const_data_ptr<double>(), static_cast<size_t>(doubles.numel())};
}

Comparison compare(const at::Tensor& actual, const at::Tensor& eager, const at::Tensor& exact) {
  if (actual.scalar_type() != eager.scalar_type() || actual.sizes() != eager.sizes()) {
    return {.problem = "eager gives " + client::describe(eager)};
  }
  if (isIntegralType(actual.scalar_type(), /*includeBool=*/true)) {
    if (same_bits(actual, eager)) return {};
    const at::Tensor difference = actual.cpu().to(c10::kDouble).sub(eager.cpu().to(c10::kDouble));
    return {.error = difference.abs().max().item().toDouble(),
            .problem = "integers must equal eager's"};
  }
  // A size that depends on the data may come out differently in float64.
  const at::Tensor& target = exact.sizes() == eager.sizes() ? exact : eager;
  return compare_floats(elements(as_doubles(actual)), elements(as_doubles(eager)),
                        elements(as_doubles(target)), client::dtype_of(actual.scalar_type()));
}

}  // namespace

bool same_bits(const at::Tensor& a, const at::Tensor& b) {
  return client::bytes_of(client::on_host(a)) == client::bytes_of(client::on_host(b));
}

Comparison compare(std::string name, const Value& actual, const Value& eager, const Value& exact) {
  Comparison result;
  const at::Tensor tensor = client::to_tensor(actual);
  if (actual.index() != eager.index()) {
    result.problem = "eager gives another kind of value";
  } else if (tensor.defined()) {
    result = compare(tensor, client::to_tensor(eager), client::to_tensor(exact));
  } else if (const auto* text = std::get_if<std::string>(&actual)) {
    if (*text != std::get<std::string>(eager)) result.problem = "eager gives another string";
  }
  result.name = std::move(name);
  result.type = tensor.defined() ? client::describe(tensor) : "no tensor";
  return result;
}

}  // namespace stoker::cli
