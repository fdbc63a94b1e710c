// Prints rows of arena.py's table. Each argument after the bundle is like "1,128": the values of
// the general variant's symbols.

#include "client/runtime/arena.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "artifact/bundle.h"
#include "client/runtime/out_forms.h"

namespace stoker::client {
namespace {

artifact::Selection parse_selection(std::string_view text) {
  artifact::Selection selection;
  for (const auto part : std::views::split(text, ',')) {
    selection.symbols.push_back(std::stoll(std::string(part.begin(), part.end())));
    selection.bound.push_back(true);
  }
  return selection;
}

void print_row(const std::string& name, const artifact::Variant& variant, std::string_view shape) {
  const artifact::Program& plan = variant.plan;
  SizeTable table;
  const ArenaPlanner planner(plan, table);
  Sizes sizes(table, variant.signature, parse_selection(shape));
  sizes.evaluate_ahead();
  const ArenaLayout layout = planner.plan(sizes);

  // Bytes at each step, of buffers that are neither parameters, setup results nor outputs.
  std::vector<int64_t> inside(plan.steps.size());
  std::vector<int64_t> outside(plan.steps.size());
  std::vector<int64_t> all(plan.steps.size());
  const std::vector<std::optional<Lifetime>> lifetimes = lifetimes_in(plan);
  for (size_t buffer = plan.parameter_count; buffer < plan.buffers.size(); ++buffer) {
    if (!lifetimes[buffer]) continue;
    const auto [first, last] = *lifetimes[buffer];
    if (std::cmp_less(first, plan.setup_steps) || last == plan.steps.size()) continue;
    const artifact::TensorType& type = plan.buffers[buffer].type;
    const int64_t bytes = sizes.evaluate(artifact::product(type.shape)) * size_of(type.dtype);
    for (size_t step = first; step <= last; ++step) {
      (layout.places[buffer].size > 0 ? inside : outside)[step] += bytes;
      all[step] += bytes;
    }
  }
  const auto mebibytes = [](int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  const double arena = mebibytes(layout.size);
  const double held = mebibytes(std::ranges::max(inside));
  const double total = arena + mebibytes(std::ranges::max(outside));
  const double live = mebibytes(std::ranges::max(all));
  fmt::print("| {} | {} | {:.2f} | {:.2f} | {:.3f} | {:.2f} | {:.2f} | {:.3f} |\n", name, shape,
             arena, held, arena / held, total, live, total / live);
}

}  // namespace
}  // namespace stoker::client

int main(int argc, char** argv) {
  const std::filesystem::path path = argv[1];
  stoker::artifact::Variant variant = stoker::artifact::read_bundle(path).variants.back();
  stoker::client::use_out_forms(variant.plan);
  for (int i = 2; i < argc; ++i) stoker::client::print_row(path.stem(), variant, argv[i]);
}
