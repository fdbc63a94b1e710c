#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::compiler {

struct Planned {
  artifact::Program plan;
  std::vector<artifact::Kernel> kernels;  // with source, but no cubins yet
};

// Gets a pass's name and a listing of its result.
using PassObserver = std::function<void(std::string_view, const std::string&)>;

// Everything between a captured graph and CUDA source. The result depends on nothing but what the
// graph hash and the guards cover.
Planned run_passes(const artifact::Variant& variant, const PassObserver& observer = nullptr);

}  // namespace stoker::compiler
