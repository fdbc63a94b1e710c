#include "compiler/capture/source_location.h"

#include <optional>

namespace stoker::compiler {

std::string innermost_user_frame(std::string_view stack_trace) {
  constexpr std::string_view kFile = "File \"";
  constexpr std::string_view kLine = "\", line ";
  constexpr size_t kMaxPath = 4096;
  constexpr size_t kMaxDigits = 10;
  for (size_t start = 0; (start = stack_trace.rfind(kFile)) != std::string_view::npos;
       stack_trace = stack_trace.substr(0, start)) {
    const std::string_view frame = stack_trace.substr(start + kFile.size());
    const size_t path_length = frame.find(kLine);
    if (path_length > kMaxPath) continue;
    std::string_view path = frame.substr(0, path_length);
    for (const std::string_view packages : {"/site-packages/", "/dist-packages/"}) {
      if (const size_t at = path.rfind(packages); at != std::string_view::npos) {
        path.remove_prefix(at + packages.size());
      }
    }
    if (path.starts_with("torch/") || path.starts_with("<eval_with_key>")) continue;
    const std::string_view line = frame.substr(path_length + kLine.size(), kMaxDigits);
    return std::string(path) + ":" +
           std::string(line.substr(0, line.find_first_not_of("0123456789")));
  }
  return "";
}

void make_locations_relative(std::vector<artifact::Origin>& origins) {
  std::optional<std::string> shared;
  for (const auto& [op, location] : origins) {
    if (!location.starts_with('/')) continue;
    if (!shared) shared = location.substr(0, location.rfind('/') + 1);
    while (!location.starts_with(*shared)) {
      shared->resize(shared->rfind('/', shared->size() - 2) + 1);
    }
  }
  for (auto& [op, location] : origins) {
    if (shared && location.starts_with('/')) location.erase(0, shared->size());
  }
}

std::string describe(const artifact::Origin& origin) {
  return origin.location.empty() ? origin.op : origin.location + ": " + origin.op;
}

}  // namespace stoker::compiler
