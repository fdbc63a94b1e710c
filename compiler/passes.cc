#include "compiler/passes.h"

#include <algorithm>

#include "artifact/error.h"
#include "artifact/program_codec.h"
#include "compiler/capture/source_location.h"
#include "compiler/fusion/fuse.h"
#include "compiler/graph/dump.h"
#include "compiler/lowering/lower.h"
#include "compiler/planning/assemble.h"
#include "compiler/planning/elide_copies.h"

namespace stoker::compiler {
namespace {

artifact::Program plan_program(const artifact::Program& captured, const artifact::Variant& variant,
                               KernelTable& kernels, const PassObserver& observer) {
  TensorGraph graph{Ranges(variant.signature.symbols)};
  for (const Expr& guard : variant.signature.guards) graph.assume(guard);

  // Decompose, and remove mutation. Views become index expressions, and are simplified as they
  // form.
  const Outcome outcome = lower(captured, variant.origins, graph);
  if (observer) observer("lower", dump(graph));

  // Decide what is computed once, and what again at each use.
  const std::vector<Fate> fates = decide_fates(graph, outcome);

  // Gather the former into loop nests. After this, the order of the steps is fixed.
  const std::vector<Task> tasks = fuse(graph, outcome, fates);
  if (observer) observer("fuse", dump(tasks));

  // Schedule each nest, emit its CUDA, and give what is stored a buffer.
  artifact::Program plan = assemble(captured, graph, outcome, tasks, kernels);

  // Only now is it known what reads a buffer last.
  elide_copies(plan);
  if (observer) observer("plan", artifact::encode_program(plan) + "\n");

  for (artifact::Step& step : plan.steps) {
    auto* branch = std::get_if<artifact::Branch>(&step);
    for (size_t n = 0; branch && n < branch->arms.size(); ++n) {
      artifact::Program& arm = branch->arms[n];
      arm = plan_program(arm, variant, kernels, observer);
      if (std::ranges::any_of(arm.buffers, &artifact::Buffer::mutated)) {
        throw Error(describe(variant.origins[branch->node]) +
                    ": a branch writes one of its operands. Return the new value from it.");
      }
    }
  }
  return plan;
}

}  // namespace

Planned run_passes(const artifact::Variant& variant, const PassObserver& observer) {
  KernelTable kernels;
  artifact::Program plan = plan_program(variant.graph, variant, kernels, observer);
  return {std::move(plan), kernels.kernels()};
}

}  // namespace stoker::compiler
