#pragma once

#include <string>

#include "artifact/bundle.h"
#include "compiler/hot_shapes.h"

namespace stoker::cli {

// What `stoker inspect --html` prints. It has no script, and loads nothing.
std::string bundle_page(const artifact::Bundle& bundle, const std::string& name,
                        const compiler::HotShape& shape);

}  // namespace stoker::cli
