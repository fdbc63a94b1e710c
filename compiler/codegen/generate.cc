#include "compiler/codegen/generate.h"

#include <ranges>

#include "compiler/codegen/emit.h"
#include "compiler/codegen/index_width.h"
#include "compiler/codegen/schedule.h"

namespace stoker::compiler {
namespace {

// A nest that may assume a condition, and how its own sizes follow from the model's.
struct Candidate {
  ScheduledNest scheduled;
  Expr guard = 1;
  std::function<Expr(const Expr&)> in_model_sizes = [](const Expr& size) { return size; };
};

// The nest for the case that one size is a multiple of the vector's width. Writing that size as
// `width * n` lets the ordinary simplifier find the vectors.
std::optional<Candidate> assume_whole_vectors(LoopNest nest, Ranges sizes,
                                              const Expr::Atom& factor) {
  const Expr size = Expr::from_atom(factor);
  const int width = preferred_width(nest);
  const Interval range = sizes.bounds(size);
  if (range.low < 0 || range.high / width * width < std::max<int64_t>(range.low, 1))
    return std::nullopt;

  const SymbolId count =
      sizes.add_size({(range.low + width - 1) / width,
                      range.high == Interval::kHighest ? range.high : range.high / width});
  const auto replace = [&](Expr& expr) {
    expr = expr.rewrite([&](const Expr::Atom& atom) {
      return atom == factor ? std::optional(Expr::symbol(count) * width) : std::nullopt;
    });
  };
  replace(nest.rows);
  replace(nest.columns);
  nest.for_each_expr(replace);
  // The runtime evaluates these sizes even where the guard fails, and some divide by `count`.
  return Candidate{schedule(std::move(nest), sizes), equal(mod(size, width), 0),
                   [=](const Expr& expr) { return expr.substitute(count, ceil_div(size, width)); }};
}

// Tries each factor of the extent that the vectors run along. Among equals the last wins, since
// symbols are numbered from the batch inwards.
Candidate fastest(const LoopNest& nest, const Ranges& sizes, const Candidate& general) {
  Candidate best = general;
  const Expr& extent = general.scheduled.schedule.along == kRow ? nest.rows : nest.columns;
  if (extent.terms().size() != 1) return best;
  for (const Expr::Atom& factor : std::views::reverse(extent.terms().front().factors)) {
    const int to_beat = scalar_accesses(best.scheduled);
    if (to_beat == 0) break;
    std::optional<Candidate> candidate = assume_whole_vectors(nest, sizes, factor);
    if (candidate && scalar_accesses(candidate->scheduled) < to_beat) best = std::move(*candidate);
  }
  return best;
}

artifact::KernelChoice make_choice(const Candidate& candidate, bool wide_indices,
                                   KernelTable& table) {
  EmittedKernel kernel = emit(candidate.scheduled, wide_indices);
  for (artifact::KernelArgument& argument : kernel.arguments) {
    if (auto* integer = std::get_if<artifact::IntegerArgument>(&argument)) {
      integer->value = candidate.in_model_sizes(integer->value);
    }
  }
  const auto& [nest, schedule, ranges] = candidate.scheduled;
  return {.guard = candidate.guard,
          .kernel = table.add({.name = std::move(kernel.name), .source = std::move(kernel.source)}),
          .blocks = candidate.in_model_sizes(ceil_div(nest.rows, schedule.rows_per_block())),
          .threads = schedule.threads,
          .arguments = std::move(kernel.arguments)};
}

}  // namespace

int KernelTable::add(artifact::Kernel kernel) {
  const auto [entry, is_new] = numbers_.try_emplace(kernel.source, kernels_.size());
  if (is_new) kernels_.push_back(std::move(kernel));
  return entry->second;
}

artifact::Launch generate(const LoopNest& nest, const Ranges& sizes, KernelTable& table) {
  const Candidate general{schedule(nest, sizes)};
  Candidate fast = fastest(nest, sizes, general);
  const Expr fast_fits = fast.in_model_sizes(fits_32_bits(fast.scheduled));
  if (fast_fits != 0) fast.guard = both(fast.guard, fast_fits);

  artifact::Launch launch{.nodes = {nest.origins.begin(), nest.origins.end()}};
  launch.choices.push_back(make_choice(fast, fast_fits == 0, table));
  if (fast.guard != 1) {
    launch.choices.push_back(make_choice(general, fits_32_bits(general.scheduled) != 1, table));
  }
  return launch;
}

}  // namespace stoker::compiler
