#pragma once

#include <filesystem>

namespace stoker::cli {

struct InspectArguments {
  std::filesystem::path bundle;
  bool source = false;
  std::filesystem::path extract;
  bool json = false;
};

// `stoker inspect`.
void inspect(const InspectArguments& arguments);

}  // namespace stoker::cli
