#pragma once

#include <map>
#include <string>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::compiler {

// Sizes, by the names of their symbols.
using HotShape = std::map<std::string, int64_t>;

// Copies of those variants that admit the sizes, with the sizes fixed. The first variant is the one
// that has all the names. Throws `UsageError`.
std::vector<artifact::Variant> specialize(const std::vector<artifact::Variant>& variants,
                                          const HotShape& sizes);

}  // namespace stoker::compiler
