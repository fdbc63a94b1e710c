#pragma once

#include <filesystem>
#include <string>

namespace stoker::cli {

struct InspectArguments {
  std::filesystem::path bundle;
  bool source = false;
  std::filesystem::path extract;
  std::string shape;
  bool json = false;
};

// `stoker inspect`.
void inspect(const InspectArguments& arguments);

}  // namespace stoker::cli
