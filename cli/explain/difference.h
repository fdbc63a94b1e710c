#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::cli {

// One way in which a model differs from an earlier one.
struct Difference {
  std::string kind;      // docs/guards-and-keys.md lists them
  std::string location;  // "file:line", or empty
  std::string message;
  size_t count = 1;  // as when every layer runs the line
};

using Differences = std::vector<Difference>;

// Appends it, or counts one more of an equal one.
void add(Differences& differences, Difference difference);

// "A -> B", or if one is empty "added B" or "removed A".
std::string change(std::string_view before, std::string_view after);

// The first few of each kind, indented, and then the count of kernels.
void print_differences(const Differences& differences, size_t reused, size_t kernels);

nlohmann::json as_json(const Differences& differences);

}  // namespace stoker::cli
