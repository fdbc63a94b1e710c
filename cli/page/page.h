#pragma once

#include <string>

#include "artifact/bundle.h"
#include "cli/named_sizes.h"

namespace stoker::cli {

// What `stoker inspect --html` prints. It has no script, and loads nothing.
std::string bundle_page(const artifact::Bundle& bundle, const std::string& name,
                        const NamedSizes& shape);

}  // namespace stoker::cli
