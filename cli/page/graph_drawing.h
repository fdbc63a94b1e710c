#pragma once

#include <cstddef>
#include <string>

#include "artifact/bundle.h"
#include "cache_server/operation/html.h"

namespace stoker::cli {

// The attribute that gives an element its kernel's colour.
std::string colour_of(size_t kernel);

// A row for each node, in order, and the edges in lanes beside them, as in a version history.
// Unlike a free layout, that stays legible and searchable with thousands of nodes. A fused row has
// the class kN, and a link to #kN, for each of its kernels.
cache_server::Html graph_drawing(const artifact::Variant& variant);

}  // namespace stoker::cli
