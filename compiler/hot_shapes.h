#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::compiler {

// Sizes, by the names of their symbols.
using HotShape = std::map<std::string, int64_t>;

// Both throw `UsageError`.

// Reads "batch=1,seq=128".
HotShape parse_hot_shape(std::string_view text);

// Copies of those variants that admit the sizes, with the sizes fixed. The first variant is the one
// that has all the names.
std::vector<artifact::Variant> specialize(const std::vector<artifact::Variant>& variants,
                                          const HotShape& sizes);

}  // namespace stoker::compiler
