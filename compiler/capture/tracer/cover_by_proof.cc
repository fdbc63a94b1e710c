#include <algorithm>
#include <utility>

#include "compiler/capture/tracer/covers.h"
#include "compiler/capture/tracer/gaps.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

using artifact::Expr;

constexpr size_t kMaxTraces = 64;

Expr all_of(const std::set<Expr>& guards) {
  Expr condition = 1;
  for (const Expr& guard : guards) condition = both(condition, guard);
  return condition;
}

// Runs that recorded one graph under different guards, as at a batch of 1 and of more.
using Runs = std::vector<TracedModel>;

Part merge(Runs runs, const Box& box) {
  std::set<Expr> guards = runs.front().trace.guards;
  for (const TracedModel& run : runs) {
    std::erase_if(guards, [&](const Expr& guard) { return !run.trace.guards.contains(guard); });
  }
  Expr any_run = 0;
  std::vector<Region> regions;
  for (const TracedModel& run : runs) {
    any_run = either(any_run, all_of(regions.emplace_back(run.trace.guards)));
  }
  if (find_gap(regions, box, guards)) guards.insert(any_run);

  // A symbol that has one value becomes that number, so that it can broadcast or be squeezed.
  auto& [trace, signature] = runs.front();
  const auto only_value = [&](artifact::SymbolId id) -> std::optional<Expr> {
    if (!guards.contains(equal(Expr::symbol(id), trace.point[id]))) return std::nullopt;
    return trace.point[id];
  };
  for_each_expr(trace.graph, [&](Expr& size) { size = size.substitute(only_value); });
  for (const Expr& guard : guards) {
    const Expr needed = simplify(guard.substitute(only_value), Ranges(box));
    if (needed != 1) signature.guards.push_back(needed);
  }
  return {make_variant(std::move(trace.graph), std::move(signature)), trace.point};
}

}  // namespace

std::variant<std::vector<Part>, Leak> cover_by_proof(const Box& box, const TraceAt& trace_at) {
  try {
    std::vector<Runs> graphs;
    std::vector<Region> covered;
    while (const std::optional<Point> gap = find_gap(covered, box)) {
      if (covered.size() == kMaxTraces) throw TooHard{};
      TracedModel run = trace_at(*gap, /*with_stacks=*/false);
      if (run.trace.leak) return *run.trace.leak;
      std::erase_if(run.trace.guards,
                    [&](const Expr& guard) { return proves(guard, Ranges(box)); });
      covered.push_back(run.trace.guards);
      auto runs = std::ranges::find_if(
          graphs, [&](const Runs& known) { return same_model(known.front(), run); });
      if (runs == graphs.end()) runs = graphs.emplace(graphs.begin());  // larger sizes go first
      runs->push_back(std::move(run));
    }
    if (graphs.size() > kMaxVariants) throw TooHard{};
    std::vector<Part> parts;
    for (Runs& runs : graphs) parts.push_back(merge(std::move(runs), box));
    return parts;
  } catch (const TooHard&) {
    return Leak{"its tests of sizes are too many to follow"};
  }
}

}  // namespace stoker::compiler
