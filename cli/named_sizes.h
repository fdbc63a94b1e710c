#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace stoker::cli {

// By the names of their symbols.
using NamedSizes = std::map<std::string, int64_t>;

// Reads "batch=3,seq=7", which was given to `flag`. Throws `UsageError`.
NamedSizes parse_named_sizes(std::string_view flag, std::string_view text);

}  // namespace stoker::cli
