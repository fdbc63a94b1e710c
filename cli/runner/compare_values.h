#pragma once

#include <string>

#include "cli/runner/comparison.h"
#include "stoker/model.h"

namespace stoker::cli {

bool same_bits(const at::Tensor& a, const at::Tensor& b);

// `exact` is eager's value in float64.
Comparison compare(std::string name, const Value& actual, const Value& eager, const Value& exact);

}  // namespace stoker::cli
