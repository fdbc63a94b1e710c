#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

struct EmittedKernel {
  std::string name;
  std::string source;
  std::vector<artifact::KernelArgument> arguments;  // a buffer's number is a `ValueId`
};

// The source is canonical: its names count up in order of use, and the kernel's own is a hash.
EmittedKernel emit(const ScheduledKernel& scheduled, bool wide_indices);

}  // namespace stoker::compiler
