#pragma once

#include <cstdint>

#include "artifact/program.h"

namespace stoker::client {

enum class Precision : uint8_t { kAsCaptured, kFloat64 };

// A call of `graph`, rewritten to mean the same on any device and at `precision`. Throws `Error`
// if it has no meaning in float64.
artifact::Call eager_form(artifact::Call call, const artifact::Program& graph, Precision precision);

}  // namespace stoker::client
