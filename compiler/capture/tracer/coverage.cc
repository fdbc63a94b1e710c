#include "compiler/capture/tracer/coverage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "artifact/error.h"
#include "artifact/program_codec.h"
#include "compiler/capture/source_location.h"
#include "compiler/capture/tracer/covers.h"

namespace stoker::compiler {
namespace {

constexpr double kMaxTracedShapes = 4096;

// Otherwise a counter would be baked in, or be taken for a size that grows with it.
void require_repetition(bool repeats) {
  if (repeats) return;
  throw Error(
      "it does something else when it is called again with the same sizes, so it keeps state in "
      "C++, or draws random numbers there.\nKeep state in a buffer that is written in place, and "
      "draw with torch::rand.");
}

std::vector<Part> divide(const Box& symbols, const TraceAt& trace_at) {
  auto proof = cover_by_proof(symbols, trace_at);
  if (auto* parts = std::get_if<0>(&proof)) return std::move(*parts);

  double shapes = 1;
  std::vector<std::string> ranges;
  for (const auto& [name, min, max] : symbols) {
    shapes *= static_cast<double>(max - min) + 1;
    ranges.push_back(fmt::format("{}={}..{}", name, min, max));
  }
  const auto& [obstacle, stack] = std::get<Leak>(proof);
  if (shapes > kMaxTracedShapes) {
    throw Error(stack.explain(fmt::format(
        "{}, so the model must be traced at every shape. {} makes {:.0f} shapes, and the limit is "
        "{:.0f}.\nUse sym_size() for size() and reshape_symint() for reshape(), or narrow dims.",
        obstacle, fmt::join(ranges, ", "), shapes, kMaxTracedShapes)));
  }
  if (auto parts = cover_by_tracing(symbols, trace_at)) return *std::move(parts);
  throw Error(stack.explain(fmt::format(
      "{}, and the model does more than {} different things over {}.\nReplace loops over a size, "
      "and floats made from one, with tensor operators. Branch on sym_size(), or narrow dims.",
      obstacle, kMaxVariants, fmt::join(ranges, ", "))));
}

}  // namespace

Point least_corner(const Box& box) {
  Point corner;
  for (const artifact::Symbol& symbol : box) corner.push_back(symbol.min);
  return corner;
}

bool same_model(const TracedModel& a, const TracedModel& b) {
  return a.signature == b.signature &&
         encode_program(a.trace.graph) == encode_program(b.trace.graph);
}

std::vector<artifact::Variant> cover(const Box& symbols, const TraceAt& trace_at) {
  const TracedModel first = trace_at(least_corner(symbols), /*with_stacks=*/false);
  const auto repeats_first = [&] {
    return same_model(first, trace_at(first.trace.point, /*with_stacks=*/false));
  };
  require_repetition(repeats_first());
  std::vector<artifact::Variant> variants;
  for (auto& [variant, point] : divide(symbols, trace_at)) {
    const std::vector<CallStack> stacks = trace_at(point, /*with_stacks=*/true).trace.stacks;
    require_repetition(stacks.size() == variant.origins.size());
    for (size_t node = 0; node < stacks.size(); ++node) {
      variant.origins[node].location = stacks[node].user_line();
    }
    make_locations_relative(variant.origins);
    variants.push_back(std::move(variant));
  }
  require_repetition(repeats_first());
  return variants;
}

}  // namespace stoker::compiler
