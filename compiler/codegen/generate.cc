#include "compiler/codegen/generate.h"

#include <array>
#include <ranges>

#include "compiler/codegen/emit.h"
#include "compiler/codegen/index_width.h"
#include "compiler/codegen/placement.h"
#include "compiler/codegen/vectorize.h"
#include "compiler/fusion/traffic.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

constexpr int64_t kAnyLength = Interval::kHighest;
// No one team suits all lengths, so rows that may be far longer than these get kernels for them
// too.
constexpr std::array<int64_t, 2> kRowLengths{512, 8192};
constexpr int64_t kFarLonger = 4;

// A nest that may assume a condition, and how its own sizes follow from the model's.
struct Candidate {
  LoopNest nest;
  Ranges sizes;
  Expr guard = 1;
  std::function<Expr(const Expr&)> in_model_sizes = [](const Expr& size) { return size; };
  ScheduledKernel kernel = schedule(nest, sizes, kAnyLength);
};

// For the case that one size is a multiple of the vector's width. Writing that size as `width * n`
// lets the ordinary simplifier find the vectors.
std::optional<Candidate> assume_whole_vectors(const Candidate& base, const Expr::Atom& factor) {
  const Expr size = Expr::from_atom(factor);
  const int width = preferred_width(base.nest);
  const Interval range = base.sizes.bounds(size);
  if (range.low < 0 || range.high / width * width < std::max<int64_t>(range.low, 1)) return {};

  Ranges sizes = base.sizes;
  const SymbolId count =
      sizes.add_size({(range.low + width - 1) / width,
                      range.high == Interval::kHighest ? range.high : range.high / width});
  const auto replace = [&](Expr& expr) {
    expr = expr.rewrite([&](const Expr::Atom& atom) {
      return atom == factor ? std::optional(Expr::symbol(count) * width) : std::nullopt;
    });
  };
  LoopNest nest = base.nest;
  replace(nest.rows);
  replace(nest.columns);
  nest.for_each_expr(replace);
  // The runtime evaluates these sizes even where the guard fails, and some divide by `count`.
  return Candidate{std::move(nest), std::move(sizes),
                   both(base.guard, base.in_model_sizes(equal(mod(size, width), 0))),
                   [=, outer = base.in_model_sizes](const Expr& expr) {
                     return outer(expr.substitute(count, ceil_div(size, width)));
                   }};
}

// For each phase, tries each factor of the extent that its vectors run along. Among equals the last
// wins, since symbols are numbered from the batch inwards.
Candidate widest(Candidate best) {
  for (size_t phase = 0; phase < best.kernel.phases.size(); ++phase) {
    const Candidate base = best;
    const auto& [nest, schedule, ranges] = base.kernel.phases[phase];
    const Expr& extent = ranges.extent(schedule.along);
    if (extent.terms().size() != 1) continue;
    for (const Expr::Atom& factor : std::views::reverse(extent.terms().front().factors)) {
      const int to_beat = scalar_accesses(best.kernel);
      if (to_beat == 0) break;
      std::optional<Candidate> other = assume_whole_vectors(base, factor);
      if (other && other->kernel.phases.size() == base.kernel.phases.size() &&
          scalar_accesses(other->kernel) < to_beat) {
        best = std::move(*other);
      }
    }
  }
  return best;
}

// Puts the choices of a launch in order, the most special first.
class LaunchBuilder {
 public:
  LaunchBuilder(const LoopNest& nest, const TensorGraph& graph, KernelTable& table)
      : nest_(nest), graph_(graph), table_(table) {
    launch_.nodes = {nest.origins.begin(), nest.origins.end()};
    launch_.least_bytes = least_bytes(nest, graph);
  }

  // With 32-bit offsets, wherever they will do.
  void add_narrow(const Candidate& candidate, const Expr& also) {
    const Expr fits = candidate.in_model_sizes(fits_32_bits(candidate.kernel));
    add(candidate, fits == 0 ? also : both(also, fits), fits == 0);
  }

  void add(const Candidate& candidate, const Expr& also, bool wide_indices) {
    EmittedKernel kernel = emit(candidate.kernel, wide_indices);
    for (artifact::KernelArgument& argument : kernel.arguments) {
      if (auto* integer = std::get_if<artifact::IntegerArgument>(&argument)) {
        integer->value = candidate.in_model_sizes(integer->value);
      }
    }
    launch_.choices.push_back(
        {.guard = both(candidate.guard, also),
         .kernel = table_.add({.name = std::move(kernel.name), .source = std::move(kernel.source)}),
         .blocks = candidate.in_model_sizes(candidate.kernel.blocks),
         .threads = candidate.kernel.threads,
         .arguments = std::move(kernel.arguments)});
    bytes_by_choice_.push_back(bytes_moved(candidate.kernel.phases.back()));
  }

  bool is_complete() const { return launch_.choices.back().guard == 1; }

  artifact::Launch finish() && {
    for (size_t n = launch_.choices.size(); n-- > 0;) {
      launch_.bytes_moved = launch_.bytes_moved +
                            launch_.choices[n].guard * (bytes_by_choice_[n] - launch_.bytes_moved);
    }
    return std::move(launch_);
  }

 private:
  // A schedule keeps the numbers of the instructions.
  Expr bytes_moved(const ScheduledNest& scheduled) const {
    const Placement placement(scheduled);
    Expr total;
    for (const Access& access : nest_.accesses()) {
      const int times = access.load ? placement.repeats(*access.load) : 1;
      total = total + bytes_reached(access, nest_, graph_) * std::max(times, 1);
    }
    return total;
  }

  const LoopNest& nest_;
  const TensorGraph& graph_;
  KernelTable& table_;
  artifact::Launch launch_;
  std::vector<Expr> bytes_by_choice_;
};

}  // namespace

int KernelTable::add(artifact::Kernel kernel) {
  const auto [entry, is_new] = numbers_.try_emplace(kernel.source, kernels_.size());
  if (is_new) kernels_.push_back(std::move(kernel));
  return entry->second;
}

artifact::Launch generate(const LoopNest& nest, const TensorGraph& graph, KernelTable& table) {
  const Candidate general{nest, graph.ranges()};
  const Candidate fast = widest(general);
  LaunchBuilder launch(nest, graph, table);

  const Interval lengths = graph.ranges().bounds(nest.columns);
  for (const int64_t longest : kRowLengths) {
    if (general.kernel.phases[0].schedule.kind != Schedule::Kind::kRowReduction ||
        longest < lengths.low || lengths.high <= kFarLonger * longest) {
      continue;
    }
    for (Candidate candidate : fast.guard == 1 ? std::vector{fast} : std::vector{fast, general}) {
      candidate.kernel = schedule(candidate.nest, candidate.sizes, longest);
      launch.add_narrow(candidate, less_equal(nest.columns, longest));
    }
  }
  launch.add_narrow(fast, 1);
  if (!launch.is_complete()) launch.add(general, 1, fits_32_bits(general.kernel) != 1);
  return std::move(launch).finish();
}

}  // namespace stoker::compiler
