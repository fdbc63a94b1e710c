#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"
#include "cli/plan_summary.h"
#include "client/simulator/image.h"

namespace stoker::cli {

// What a variant uses one kernel for.
struct KernelUse {
  std::vector<const artifact::Launch*> launches;
  int threads = 0;
  std::set<std::string> guards;           // empty where it is the general kernel
  std::vector<artifact::Origin> origins;  // distinct, in the model's order
};

// By the kernel's number in the bundle.
std::vector<KernelUse> kernel_uses(const artifact::Bundle& bundle, const artifact::Variant& variant,
                                   Phase phase);

// Registers, spills and shared memory, by architecture, as the cubins state them.
std::map<artifact::Architecture, client::simulator::ImageKernel> resources_of(
    const artifact::Kernel& kernel);

// The device functions that its source, like all the others, starts with.
std::string_view prelude_of(const artifact::Kernel& kernel);

// The validity guards, a line each: inputs' types, sizes' ranges, then the rest.
std::vector<std::string> describe_guards(const artifact::Signature& signature);

}  // namespace stoker::cli
