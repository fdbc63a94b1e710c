#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "artifact/bundle.h"

namespace stoker::compiler {

// "file:line" of the innermost frame of a Python stack trace that is not PyTorch's own, or empty.
// A file of an installed package is named from the package.
std::string innermost_user_frame(std::string_view stack_trace);

// Drops the folder that all absolute locations share, so that a bundle does not depend on where
// its model was checked out.
void make_locations_relative(std::vector<artifact::Origin>& origins);

// The start of a message about a node: "model.py:12: aten.add.Tensor".
std::string describe(const artifact::Origin& origin);

}  // namespace stoker::compiler
