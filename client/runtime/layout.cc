#include "client/runtime/layout.h"

#include <algorithm>
#include <limits>
#include <span>

namespace stoker::client {
namespace {

struct Axis {
  int64_t size;
  int64_t stride;
};

bool is_empty(const Layout& layout) { return std::ranges::count(layout.sizes, 0) > 0; }

// The axes that have more than one element, innermost first.
std::vector<Axis> axes_of(const Layout& layout) {
  std::vector<Axis> axes;
  for (size_t i = layout.sizes.size(); i-- > 0;) {
    if (layout.sizes[i] > 1) axes.push_back({layout.sizes[i], layout.strides[i]});
  }
  return axes;
}

std::vector<Axis> coalesce(const std::vector<Axis>& axes) {
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && merged.back().size * merged.back().stride == axis.stride) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

// How far the elements reach along the axes whose strides are not multiples of `period`.
int64_t extent_within(const Layout& layout, int64_t period) {
  int64_t extent = 1;
  for (const Axis& axis : axes_of(layout)) {
    if (axis.stride % period != 0) extent += (axis.size - 1) * axis.stride;
  }
  return extent;
}

bool disjoint_modulo(const Layout& a, const Layout& b, int64_t period) {
  const int64_t distance = ((b.offset - a.offset) % period + period) % period;
  return extent_within(a, period) <= distance && extent_within(b, period) <= period - distance;
}

void visit_runs(std::span<const Axis> outer, int64_t offset, int64_t length,
                const std::function<void(int64_t, int64_t)>& visit) {
  if (outer.empty()) return visit(offset, length);
  for (int64_t i = 0; i < outer.back().size; ++i) {
    visit_runs(outer.first(outer.size() - 1), offset + i * outer.back().stride, length, visit);
  }
}

}  // namespace

std::optional<Layout> view_of_original(const Layout& view, const Layout& base) {
  if (is_empty(view)) return Layout{view.sizes, view.strides, base.offset};

  // A distance in the copy is a step along each axis of `base`. The view stays linear as long as
  // its steps, added up, never carry from one axis into the next.
  const std::vector<Axis> axes = coalesce(axes_of(base));
  std::vector<int64_t> reach(axes.size());
  bool linear = true;
  const auto translate = [&](int64_t distance, int64_t repeats) {
    int64_t translated = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t step = distance % axes[i].size;
      distance /= axes[i].size;
      translated += step * axes[i].stride;
      reach[i] += step * repeats;
      if (reach[i] >= axes[i].size) linear = false;
    }
    return translated;
  };

  Layout result{view.sizes, {}, base.offset + translate(view.offset, 1)};
  for (size_t i = 0; i < view.sizes.size(); ++i) {
    result.strides.push_back(translate(view.strides[i], view.sizes[i] - 1));
  }
  return linear ? std::optional(result) : std::nullopt;
}

bool may_overlap(const Layout& a, const Layout& b) {
  if (is_empty(a) || is_empty(b)) return false;
  constexpr int64_t kLongerThanMemory = std::numeric_limits<int64_t>::max() / 2;
  if (disjoint_modulo(a, b, kLongerThanMemory)) return false;
  return std::ranges::none_of(axes_of(a), [&](const Axis& axis) {
    return axis.stride > 0 && disjoint_modulo(a, b, axis.stride);
  });
}

bool may_overlap_itself(const Layout& layout) {
  if (is_empty(layout)) return false;
  std::vector<Axis> axes = axes_of(layout);
  std::ranges::sort(axes, {}, &Axis::stride);
  int64_t extent = 1;
  for (const Axis& axis : axes) {
    if (axis.stride < extent) return true;
    extent += (axis.size - 1) * axis.stride;
  }
  return false;
}

void for_each_run(const Layout& layout, const std::function<void(int64_t, int64_t)>& visit) {
  if (is_empty(layout)) return;
  std::vector<Axis> axes = axes_of(layout);
  std::erase_if(axes, [](const Axis& axis) { return axis.stride == 0; });
  std::ranges::sort(axes, {}, &Axis::stride);
  axes = coalesce(axes);
  const bool adjacent = !axes.empty() && axes[0].stride == 1;
  visit_runs(std::span(axes).subspan(adjacent ? 1 : 0), layout.offset, adjacent ? axes[0].size : 1,
             visit);
}

}  // namespace stoker::client
