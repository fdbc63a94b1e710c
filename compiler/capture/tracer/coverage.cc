#include "compiler/capture/tracer/coverage.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "artifact/error.h"
#include "compiler/capture/tracer/covers.h"

namespace stoker::compiler {
namespace {

constexpr double kMaxTracedShapes = 4096;

}  // namespace

std::vector<artifact::Variant> cover(const Box& symbols, const TraceAt& trace_at) {
  auto proof = cover_by_proof(symbols, trace_at);
  if (auto* variants = std::get_if<0>(&proof)) return std::move(*variants);

  double shapes = 1;
  std::vector<std::string> ranges;
  for (const auto& [name, min, max] : symbols) {
    shapes *= static_cast<double>(max - min) + 1;
    ranges.push_back(fmt::format("{}={}..{}", name, min, max));
  }
  const std::string& obstacle = std::get<std::string>(proof);
  if (shapes > kMaxTracedShapes) {
    throw Error(fmt::format(
        "{}, so the model must be traced at every shape. {} makes {:.0f} shapes, and the limit is "
        "{:.0f}.\nUse sym_size() for size() and reshape_symint() for reshape(), or narrow dims.",
        obstacle, fmt::join(ranges, ", "), shapes, kMaxTracedShapes));
  }
  if (auto variants = cover_by_tracing(symbols, trace_at)) return *std::move(variants);
  throw Error(fmt::format(
      "{}, and the model does more than {} different things over {}.\nReplace loops over a size, "
      "and floats made from one, with tensor operators. Branch on sym_size(), or narrow dims.",
      obstacle, kMaxVariants, fmt::join(ranges, ", ")));
}

}  // namespace stoker::compiler
