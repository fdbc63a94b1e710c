#pragma once

#include <variant>

#include "compiler/capture/tracer/coverage.h"

// The two ways of `cover`.
namespace stoker::compiler {

// A range for each symbol.
using Box = std::vector<artifact::Symbol>;

inline constexpr size_t kMaxVariants = 16;

struct Part {
  artifact::Variant variant;
  Point point;  // one that it takes
};

Point least_corner(const Box& box);
bool same_model(const TracedModel& a, const TracedModel& b);

// Traces once for each path through the model. Without a proof, says what stood in its way.
std::variant<std::vector<Part>, Leak> cover_by_proof(const Box& box, const TraceAt& trace_at);
// Traces at every point. Nothing if that takes more than `kMaxVariants`.
std::optional<std::vector<Part>> cover_by_tracing(const Box& box, const TraceAt& trace_at);

}  // namespace stoker::compiler
