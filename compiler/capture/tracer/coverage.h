#pragma once

#include <functional>
#include <vector>

#include "compiler/capture/tracer/trace.h"

namespace stoker::compiler {

// A run of a model for a bundle. The signature has the declared symbols, and no guards.
struct TracedModel {
  Trace trace;
  artifact::Signature signature;
};
using TraceAt = std::function<TracedModel(const Point&, bool with_stacks)>;

// Variants that between them take every point in the symbols' ranges. Each admits only points at
// which it was proved or traced to be the model. Throws `Error` if neither can be done, or if the
// model does not repeat itself.
std::vector<artifact::Variant> cover(const std::vector<artifact::Symbol>& symbols,
                                     const TraceAt& trace_at);

}  // namespace stoker::compiler
