#pragma once

#include <optional>
#include <span>

#include "compiler/capture/tracer/trace.h"

namespace stoker::compiler {

// Replaces each integer of `graph` with a formula that gives its value in all the samples, which
// have the graph's outline. It says nothing about any other point: that takes a trace there.
std::optional<artifact::Program> fit(artifact::Program graph,
                                     std::span<const Sample* const> samples);

}  // namespace stoker::compiler
