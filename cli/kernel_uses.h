#pragma once

#include <set>
#include <string>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::cli {

// What a variant uses one kernel for.
struct KernelUse {
  int launches = 0;
  int threads = 0;
  std::set<std::string> guards;           // empty where it is the general kernel
  std::vector<artifact::Origin> origins;  // distinct, in the model's order
};

// By the kernel's number in the bundle.
std::vector<KernelUse> kernel_uses(const artifact::Bundle& bundle,
                                   const artifact::Variant& variant);

// The validity guards, a line each: inputs' types, sizes' ranges, then the rest.
std::vector<std::string> describe_guards(const artifact::Signature& signature);

}  // namespace stoker::cli
