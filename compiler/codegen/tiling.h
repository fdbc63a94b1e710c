#pragma once

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

// For a nest with no reduction, some of whose loads are contiguous along another axis than its
// stores. A block reads a square of each along that axis into shared memory, and then computes
// along the stores' axis. Nothing if there is no such load.
std::optional<ScheduledKernel> schedule_in_tiles(const LoopNest& nest, const Ranges& sizes);

}  // namespace stoker::compiler
