#pragma once

#include "artifact/bundle.h"
#include "cli/explain/difference.h"

namespace stoker::cli {

// The operators, weights and constants that were added, removed or changed, but not what merely
// follows from those. Inputs and sizes that correspond must have the same names.
Differences graph_differences(const artifact::Variant& before, const artifact::Variant& after);

}  // namespace stoker::cli
