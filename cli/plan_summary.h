#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::cli {

// Setup depends on the weights alone, and runs once, at load.
enum class Phase : uint8_t { kSetup, kCall };

// What a variant does in one phase. Both arms of a branch count.
struct PlanSummary {
  int launches = 0;  // our kernels, and copies
  std::vector<const artifact::Launch*> kernel_launches;
  std::map<std::string, int> library_calls;
  std::map<std::string, int> fallbacks;
};

PlanSummary summarize(const artifact::Variant& variant, Phase phase = Phase::kCall);
int total(const std::map<std::string, int>& calls);

// The first that is not for a hot shape.
const artifact::Variant& general_variant(const artifact::Bundle& bundle);

// "3 launches, 1 library call and 0 fallbacks".
std::string describe(const PlanSummary& summary);

// "Variant 1 of 2 (a hot shape), graph 3fa4...".
std::string variant_title(const artifact::Bundle& bundle, size_t index);

// "9 kernels for sm_90 and as PTX for sm_90 and later, built with CUDA 13.0".
std::string describe_kernels(const artifact::Bundle& bundle);

// "CUDA 13.0" for 13000.
std::string cuda_name(int version);

// "1 kernel", "2 kernels".
std::string counted(size_t count, const std::string& noun);

}  // namespace stoker::cli
