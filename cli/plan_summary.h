#pragma once

#include <map>
#include <string>

#include "artifact/bundle.h"

namespace stoker::cli {

// What one call of a variant does. Both arms of a branch count.
struct PlanSummary {
  int launches = 0;  // our kernels, and copies
  std::map<std::string, int> library_calls;
  std::map<std::string, int> fallbacks;
};

PlanSummary summarize(const artifact::Variant& variant);
int total(const std::map<std::string, int>& calls);

// The first that is not for a hot shape.
const artifact::Variant& general_variant(const artifact::Bundle& bundle);

// "1 kernel", "2 kernels".
std::string counted(size_t count, const std::string& noun);

}  // namespace stoker::cli
