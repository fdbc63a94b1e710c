#include "compiler/capture/tracer/gaps.h"

#include <algorithm>
#include <map>
#include <utility>

#include "artifact/error.h"
#include "artifact/validate.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

using artifact::Expr;

constexpr int kMaxSteps = 100'000;

bool holds_at(const Expr& condition, const Point& point) {
  try {
    return condition.evaluate(point) != 0;
  } catch (const Error&) {
    return false;
  }
}

// The symbol of a condition such as `n >= 3`, which a few halvings settle.
std::optional<artifact::SymbolId> bounded_symbol(const Expr& condition) {
  const Expr::Atom* test = condition.as_atom();
  return test && test->operands.size() == 1 ? symbol_fixed_by(test->operands[0]) : std::nullopt;
}

class Search {
 public:
  // The regions are paths through one model, so the test that most of them share came first, and
  // splitting on it retraces the model's own decisions.
  std::optional<Point> gap(std::vector<Region> regions, const Box& box, const Region& within) {
    step();
    std::erase_if(regions, [&](const Region& region) {
      return std::ranges::any_of(region,
                                 [&](const Expr& x) { return within.contains(negation(x)); });
    });
    if (regions.empty()) return point_in(within, box);
    std::map<Expr, int> open;
    for (const Region& region : regions) {
      if (std::ranges::includes(within, region)) return std::nullopt;
      for (const Expr& condition : region) {
        if (!within.contains(condition)) ++open[condition];
      }
    }
    const auto uses = [&](const auto& entry) {
      const auto opposite = open.find(negation(entry.first));
      return entry.second + (opposite == open.end() ? 0 : opposite->second);
    };
    const Expr test = std::ranges::max_element(open, {}, uses)->first;
    for (const Expr& outcome : {test, negation(test)}) {
      Region narrower = within;
      narrower.insert(outcome);
      if (std::optional<Point> point = gap(regions, box, narrower)) return point;
    }
    return std::nullopt;
  }

 private:
  // Halves the box until its lowest corner is in the region, or the simplifier rules it out.
  std::optional<Point> point_in(const Region& region, Box box) {
    step();
    const Point corner = least_corner(box);
    const Ranges ranges(box);
    const auto only_value = [&](artifact::SymbolId id) {
      return box[id].min == box[id].max ? std::optional<Expr>(box[id].min) : std::nullopt;
    };
    Region open;
    std::set<artifact::SymbolId> to_blame;
    bool is_inside = true;
    for (const Expr& condition : region) {
      const Expr& simple = *open.insert(simplify(condition.substitute(only_value), ranges)).first;
      if (simple == 0) return std::nullopt;
      if (holds_at(simple, corner)) continue;
      is_inside = false;
      simple.collect_symbols(to_blame);
    }
    if (is_inside) return corner;
    for (const Expr& condition : open) {
      if (const auto id = bounded_symbol(condition)) to_blame = {*id};
    }
    const auto width = [&](artifact::SymbolId id) { return box[id].max - box[id].min; };
    const auto widest = std::ranges::max_element(to_blame, {}, width);
    if (widest == to_blame.end() || width(*widest) == 0) return std::nullopt;
    artifact::Symbol& halved = box[*widest];
    const int64_t max = std::exchange(halved.max, halved.min + width(*widest) / 2);
    if (std::optional<Point> point = point_in(open, box)) return point;
    halved.min = std::exchange(halved.max, max) + 1;
    return point_in(open, box);
  }

  void step() {
    if (++steps_ > kMaxSteps) throw TooHard{};
  }

  int steps_ = 0;
};

}  // namespace

std::optional<Point> find_gap(const std::vector<Region>& regions, const Box& box,
                              const Region& within) {
  return Search().gap(regions, box, within);
}

}  // namespace stoker::compiler
