#pragma once

#include <optional>
#include <string>

namespace stoker::cli {

struct DoctorArguments {
  std::optional<std::string> cache_url;
  bool json = false;
};

// `stoker doctor`. Prints what it finds, and throws `Error` if something is broken.
void doctor(const DoctorArguments& arguments);

}  // namespace stoker::cli
