#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stoker::cli {

struct CompileArguments {
  std::vector<std::filesystem::path> models;
  std::vector<std::string> architectures;
  std::filesystem::path output;
  std::optional<std::string> cache_url;
  bool no_local_store = false;
  std::vector<std::string> hot_shapes;
  int jobs = 0;  // 0 chooses
  bool json = false;
  bool dump_passes = false;
};

// `stoker compile`.
void compile(const CompileArguments& arguments);

}  // namespace stoker::cli
