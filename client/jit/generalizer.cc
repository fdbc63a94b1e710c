#include "client/jit/generalizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "artifact/error.h"
#include "compiler/capture/tracer/fitting.h"

namespace stoker::client {
namespace {

using artifact::Expr;
using artifact::Program;
using compiler::Point;
using compiler::Sample;

constexpr size_t kRemembered = 16;

template <class T>
void remember(std::deque<T>& recent, T item) {
  if (std::ranges::count(recent, item) > 0) std::erase(recent, item);
  recent.push_back(std::move(item));
  if (recent.size() > kRemembered) recent.pop_front();
}

bool has_empty_input(const Point& point) { return std::ranges::count(point, 0) > 0; }

Program fixed_at(Program graph, const Point& point) {
  for_each_expr(graph, [&](Expr& number) { number = number.evaluate(point); });
  return graph;
}

// Weights are inputs too, so that the compiler folds none and each call reads their live values.
artifact::Signature signature_for(const Program& graph, size_t symbol_count) {
  artifact::Signature signature;
  for (size_t id = 0; id < symbol_count; ++id) {
    signature.symbols.push_back({fmt::format("size{}", id), 1});
  }
  for (int i = 0; i < graph.parameter_count; ++i) signature.inputs.push_back({std::to_string(i)});
  return signature;
}

}  // namespace

std::vector<artifact::Shape> Generalizer::shapes_for(
    const std::vector<std::vector<int64_t>>& sizes) {
  std::vector<size_t> ranks;
  Point point;
  for (const std::vector<int64_t>& input : sizes) {
    ranks.push_back(input.size());
    point.insert(point.end(), input.begin(), input.end());
  }
  std::deque<Point>& recent = recent_points_[ranks];
  if (!has_empty_input(point)) remember(recent, point);
  const auto always = [&](const auto& holds) { return std::ranges::all_of(recent, holds); };

  std::vector<artifact::Shape> shapes;
  std::vector<int> symbols;
  int id = 0;
  for (const size_t rank : ranks) {
    artifact::Shape& shape = shapes.emplace_back();
    for (size_t axis = 0; axis < rank; ++axis, ++id) {
      if (has_empty_input(point) ||
          (axis > 0 && always([&](const Point& seen) { return seen[id] == point[id]; }))) {
        shape.emplace_back(point[id]);
        continue;
      }
      symbols.push_back(id);
      shape.push_back(Expr::symbol(*std::ranges::find_if(symbols, [&](int twin) {
        return always([&](const Point& seen) { return seen[twin] == seen[id]; });
      })));
    }
  }
  return shapes;
}

bool Generalizer::Compiled::runs(const Sample& sample) const {
  try {
    return explains(graph, sample) && std::ranges::all_of(checks, [&](const Expr& check) {
             return check.evaluate(sample.point) != 0;
           });
  } catch (const Error&) {  // a division by zero
    return false;
  }
}

// Of the graphs at hand, the one that explains the most of what was seen lately.
std::optional<Program> Generalizer::guess(const Family& family, const compiler::Trace& trace) {
  std::vector<const Sample*> samples;
  for (const Sample& sample : family.recent) samples.push_back(&sample);
  for (std::span latest(samples); !latest.empty(); latest = latest.subspan(1)) {
    const auto is_explained = [&](const Sample* sample) { return explains(trace.graph, *sample); };
    if (!trace.is_narrow && std::ranges::all_of(latest, is_explained)) return trace.graph;
    if (latest.size() == 1) break;
    if (std::optional<Program> fitted = fit(trace.graph, latest)) return fitted;
  }
  return std::nullopt;
}

const Generalizer::Compiled& Generalizer::add(Family& family, Program graph,
                                              const Compile& compile) {
  if (program_count_ >= kMaxPrograms) {
    throw Error(fmt::format(
        "it has needed {} programs, and this call needs another.\nReplace loops over a size with "
        "tensor operators, and pass a float that varies as a tensor.",
        kMaxPrograms));
  }
  const size_t symbol_count = family.recent.back().point.size();
  const Program& plan = compile(compiler::make_variant(graph, signature_for(graph, symbol_count)));
  Compiled compiled{.graph = std::move(graph), .number = program_count_++};
  for (const artifact::Step& step : plan.steps) {
    const auto* check = std::get_if<artifact::Check>(&step);
    const auto needs_data = [&](artifact::SymbolId id) {
      return std::cmp_greater_equal(id, symbol_count);
    };
    if (check && !check->condition.any_symbol(needs_data)) {
      compiled.checks.push_back(check->condition);
    }
  }
  return family.compiled.emplace_back(std::move(compiled));
}

size_t Generalizer::program_for(const compiler::Trace& trace, const Compile& compile) {
  const bool is_empty = has_empty_input(trace.point);  // no symbol's range has 0
  Family& family = families_[(is_empty ? "empty " : "") + compiler::outline_of(trace.graph)];
  const Sample sample = compiler::sample_of(trace.graph, trace.point);
  remember(family.recent, sample);
  for (const Compiled& compiled : family.compiled) {
    if (compiled.runs(sample)) return compiled.number;
  }
  if (std::optional<Program> general = is_empty ? std::nullopt : guess(family, trace)) {
    try {
      const Compiled& compiled = add(family, *std::move(general), compile);
      if (compiled.runs(sample)) return compiled.number;
    } catch (const Error&) {  // if the guess was not to blame, the next attempt says the same
    }
  }
  return add(family, fixed_at(trace.graph, trace.point), compile).number;
}

}  // namespace stoker::client
