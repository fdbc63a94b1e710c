#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "compiler/capture/pt2_reader.h"

// A .trace file carries a C++ model's variants from its capture program to `stoker compile`.
namespace stoker::compiler {

void write_trace_file(const std::filesystem::path& path, std::span<const CapturedModel> captures);
// Throws `Error` for a damaged file, or one from another version.
std::vector<CapturedModel> read_trace_file(const std::filesystem::path& path);

}  // namespace stoker::compiler
