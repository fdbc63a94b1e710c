#include <algorithm>
#include <map>
#include <utility>

#include "artifact/error.h"
#include "compiler/capture/tracer/covers.h"
#include "compiler/capture/tracer/fitting.h"

namespace stoker::compiler {
namespace {

using artifact::Expr;

// Stops when `visit` gives false, and then gives false.
bool for_each_point(const Box& box, const std::function<bool(const Point&)>& visit) {
  Point point = least_corner(box);
  while (visit(point)) {
    size_t axis = 0;
    for (; axis < box.size() && point[axis] == box[axis].max; ++axis) point[axis] = box[axis].min;
    if (axis == box.size()) return true;
    ++point[axis];
  }
  return false;
}

// What the model did at every point, and a division of the points into boxes with one graph each.
class Survey {
 public:
  explicit Survey(const Box& declared) : declared_(declared) {}

  bool add(TracedModel run) {
    std::string outline = outline_of(run.trace.graph);
    const auto found = std::ranges::find_if(families_, [&](const Family& family) {
      return family.outline == outline && family.first.signature == run.signature;
    });
    const size_t family = found - families_.begin();
    visits_[run.trace.point] = {family, sample_of(run.trace.graph, run.trace.point)};
    if (found == families_.end()) families_.push_back({std::move(outline), std::move(run)});
    return families_.size() <= kMaxVariants;
  }

  bool divide(const Box& box, std::vector<Part>& parts) const {
    if (std::optional<artifact::Variant> variant = variant_for(box)) {
      // Larger sizes go first.
      parts.insert(parts.begin(), {*std::move(variant), least_corner(box)});
      return parts.size() <= kMaxVariants;
    }
    const auto [axis, last] = best_cut(box);
    Box low = box;
    Box high = box;
    low[axis].max = last;
    high[axis].min = last + 1;
    return divide(low, parts) && divide(high, parts);
  }

 private:
  struct Family {
    std::string outline;
    TracedModel first;
  };
  struct Visit {
    size_t family = 0;
    Sample sample;
  };

  std::optional<artifact::Variant> variant_for(const Box& box) const {
    std::optional<size_t> family;
    std::vector<const Sample*> samples;
    const bool is_uniform = for_each_point(box, [&](const Point& point) {
      const Visit& visit = visits_.at(point);
      samples.push_back(&visit.sample);
      return std::exchange(family, visit.family).value_or(visit.family) == visit.family;
    });
    if (!is_uniform) return std::nullopt;
    const TracedModel& first = families_[*family].first;
    std::optional<artifact::Program> graph = fit(first.trace.graph, samples);
    if (!graph) return std::nullopt;

    artifact::Signature signature = first.signature;
    for (size_t id = 0; id < box.size(); ++id) {
      const Expr symbol = Expr::symbol(static_cast<int>(id));
      if (box[id].min == box[id].max) continue;  // the inputs' types have the number
      if (box[id].min > declared_[id].min)
        signature.guards.push_back(less_equal(box[id].min, symbol));
      if (box[id].max < declared_[id].max)
        signature.guards.push_back(less_equal(symbol, box[id].max));
    }
    return make_variant(*std::move(graph), std::move(signature));
  }

  // The axis and the last value of a part that one variant takes, or else of a thinnest slice.
  std::pair<size_t, int64_t> best_cut(const Box& box) const {
    std::optional<size_t> first_wide;
    for (size_t axis = 0; axis < box.size(); ++axis) {
      if (box[axis].min == box[axis].max) continue;
      if (!first_wide) first_wide = axis;
      Box part = box;
      int64_t good = box[axis].min - 1;
      for (int64_t bad = box[axis].max; bad - good > 1;) {
        part[axis].max = good + (bad - good) / 2;
        (variant_for(part) ? good : bad) = part[axis].max;
      }
      if (good >= box[axis].min) return {axis, good};
    }
    ensure(first_wide.has_value(), "a trace does not fit its own point");
    return {*first_wide, box[*first_wide].min};
  }

  const Box& declared_;
  std::vector<Family> families_;
  std::map<Point, Visit> visits_;
};

}  // namespace

std::optional<std::vector<Part>> cover_by_tracing(const Box& box, const TraceAt& trace_at) {
  Survey survey(box);
  const auto visit = [&](const Point& point) {
    return survey.add(trace_at(point, /*with_stacks=*/false));
  };
  std::vector<Part> parts;
  if (for_each_point(box, visit) && survey.divide(box, parts)) return parts;
  return std::nullopt;
}

}  // namespace stoker::compiler
