#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compiler/capture/tracer/covers.h"

namespace stoker::compiler {

// The points at which all of its conditions hold.
using Region = std::set<artifact::Expr>;

struct TooHard {};

// A point with small sizes that is in the box and `within`, and in none of the regions. Nothing if
// it is proved that there is none. Throws `TooHard` if neither is found in time.
std::optional<Point> find_gap(const std::vector<Region>& regions, const Box& box,
                              const Region& within = {});

}  // namespace stoker::compiler
