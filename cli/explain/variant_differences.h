#pragma once

#include <string>

#include "artifact/bundle.h"
#include "cli/explain/difference.h"

namespace stoker::cli {

// What gives two variants different model keys, for one architecture and one set of tools.
// `before` may lack names and origins, as one from a cache does.
Differences variant_differences(artifact::Variant before, const artifact::Variant& after);

// "--hot-shape batch=1,seq=128", for a specialized variant.
std::string hot_shape_flag(const artifact::Variant& variant);

}  // namespace stoker::cli
