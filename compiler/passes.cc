#include "compiler/passes.h"

#include <algorithm>

#include "artifact/error.h"
#include "artifact/program_codec.h"
#include "compiler/capture/source_location.h"
#include "compiler/folding/fold_convolutions.h"
#include "compiler/folding/hoist.h"
#include "compiler/folding/join_products.h"
#include "compiler/fusion/fuse.h"
#include "compiler/graph/dump.h"
#include "compiler/lowering/lower.h"
#include "compiler/planning/assemble.h"
#include "compiler/planning/channels_last.h"
#include "compiler/planning/elide_copies.h"
#include "compiler/planning/setup_steps.h"
#include "compiler/planning/store_operands.h"

namespace stoker::compiler {
namespace {

artifact::Program plan_phase(const Computation& phase, const artifact::Program& parameters,
                             KernelTable& kernels, const PassObserver& observer) {
  const TensorGraph& graph = phase.graph;
  const Outcome& outcome = phase.outcome;

  // Decide what is computed once, and what again at each use.
  const std::vector<Fate> fates = decide_fates(graph, outcome);

  // Gather the former into loop nests. After this, the order of the steps is fixed.
  const std::vector<Task> tasks = fuse(graph, outcome, fates);
  if (observer) observer("fuse", dump(tasks));

  // Schedule each nest, emit its CUDA, and give what is stored a buffer.
  artifact::Program plan = assemble(parameters, graph, outcome, tasks, kernels);

  // Only now is it known what reads a buffer last.
  elide_copies(plan);
  return plan;
}

artifact::Program plan_program(const artifact::Program& captured, BufferId first_weight,
                               const artifact::Variant& variant, KernelTable& kernels,
                               const PassObserver& observer) {
  Computation model{TensorGraph(Ranges(variant.signature.symbols)), {}, first_weight};
  for (const Expr& guard : variant.signature.guards) model.graph.assume(guard);

  // Decompose, and remove mutation. Views become index expressions, and are simplified as they
  // form.
  model.outcome = lower(captured, variant.origins, model.graph);
  if (observer) observer("lower", dump(model.graph));

  // Trade work on activations for work on weights.
  model = fold_convolutions(std::move(model));
  model = join_products(std::move(model));

  // Choose layouts. From here on, a library call's operands are windows on memory.
  model = use_channels_last(std::move(model));
  model = store_operands(model);

  // Split off the work on weights, so that none of it is fused into a kernel of the call.
  const Phases phases = hoist(std::move(model), captured.parameter_count);
  if (observer) observer("setup", dump(phases.setup.graph));
  if (observer) observer("call", dump(phases.call.graph));

  artifact::Program setup = plan_phase(phases.setup, captured, kernels, observer);
  artifact::Program call = plan_phase(phases.call, parameters_after(setup), kernels, observer);
  artifact::Program plan = prepend_setup(std::move(setup), std::move(call));
  if (observer) observer("plan", artifact::encode_program(plan) + "\n");

  for (artifact::Step& step : plan.steps) {
    auto* branch = std::get_if<artifact::Branch>(&step);
    for (size_t n = 0; branch && n < branch->arms.size(); ++n) {
      artifact::Program& arm = branch->arms[n];
      // An arm has no setup: it takes all its operands for inputs.
      arm = plan_program(arm, arm.parameter_count, variant, kernels, observer);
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
  artifact::Program plan =
      plan_program(variant.graph, first_weight(variant), variant, kernels, observer);
  return {std::move(plan), kernels.kernels()};
}

}  // namespace stoker::compiler
