#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "artifact/bundle.h"

namespace stoker::compiler {

struct CapturedModel {
  artifact::Variant variant;  // with no plan and no graph hash yet
  std::string target;         // the Bazel label that captured it, or empty
  // Weights and constants that share memory with another without being the same tensor.
  std::set<artifact::BufferId> overlapping;
};

// Reads what `torch.export.save` wrote. Buffers and symbols are numbered in order of appearance,
// so the names that the export chose leave no trace. Throws `Error`.
CapturedModel read_pt2(const std::filesystem::path& path);

}  // namespace stoker::compiler
