#include "client/runtime/arena.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace stoker::client {
namespace {

using artifact::BufferId;

// No device holds more, and sums of such sizes cannot overflow.
constexpr int64_t kLargestBuffer = int64_t{1} << 42;
// A layout that wastes less than this share is good enough.
constexpr int64_t kSlackDivisor = 64;

int64_t aligned(int64_t bytes) {
  return (bytes + ArenaPlanner::kAlignment - 1) / ArenaPlanner::kAlignment *
         ArenaPlanner::kAlignment;
}

std::vector<bool> needs_own_memory(const artifact::Program& plan) {
  std::vector<bool> own(plan.buffers.size());
  const std::function<void(BufferId)> note = [&](BufferId buffer) { own[buffer] = true; };
  for (const artifact::Step& step : plan.steps) {
    const auto* call = std::get_if<artifact::Call>(&step);
    if (std::holds_alternative<artifact::Branch>(step) ||
        (call && !call->op.starts_with("aten."))) {
      for_each_buffer(step, note);
    } else if (call) {
      for (const artifact::Result& result : call->results) {
        if (const auto* made = std::get_if<artifact::BufferResult>(&result)) note(made->buffer);
      }
    }
  }
  for (const artifact::Argument& output : plan.outputs) for_each_buffer(output, note);
  return own;
}

}  // namespace

ArenaPlanner::ArenaPlanner(const artifact::Program& plan, SizeTable& table)
    : buffer_count_(plan.buffers.size()) {
  const std::vector<bool> own = needs_own_memory(plan);
  const std::vector<std::optional<Lifetime>> lifetimes = lifetimes_in(plan);
  for (BufferId buffer = plan.parameter_count; buffer < std::ssize(plan.buffers); ++buffer) {
    const std::optional<Lifetime>& lifetime = lifetimes[buffer];
    if (own[buffer] || !lifetime || std::cmp_less(lifetime->first, plan.setup_steps)) continue;
    const auto& [dtype, shape] = plan.buffers[buffer].type;
    tenants_.push_back({buffer, table.add(artifact::product(shape) * size_of(dtype)), *lifetime});
  }
  std::ranges::stable_sort(tenants_, {},
                           [](const Tenant& tenant) { return tenant.lifetime.first; });
  for (size_t i = 0; i < tenants_.size(); ++i) {
    const size_t last = tenants_[i].lifetime.last;
    for (size_t j = i + 1; j < tenants_.size() && tenants_[j].lifetime.first <= last; ++j) {
      tenants_[i].neighbours.push_back(j);
      tenants_[j].neighbours.push_back(i);
    }
  }
}

// The best layout is NP-hard to find, so a few orders are tried until one reaches the peak of live
// bytes, which no layout can beat.
ArenaLayout ArenaPlanner::plan(const Sizes& sizes) const {
  std::vector<int64_t> bytes;
  for (const Tenant& tenant : tenants_) {
    const int64_t size = sizes.known(tenant.bytes).value_or(0);
    bytes.push_back(size > 0 && size <= kLargestBuffer ? size : 0);
  }
  const auto size = [&](size_t i) { return static_cast<double>(bytes[i]); };
  const auto steps = [&](size_t i) {
    return static_cast<double>(tenants_[i].lifetime.last - tenants_[i].lifetime.first + 1);
  };
  const std::function<double(size_t)> priorities[] = {
      size, [&](size_t i) { return size(i) * steps(i); }, steps, [](size_t) { return 0.0; }};

  const int64_t peak = peak_of(bytes);
  std::optional<ArenaLayout> best;
  for (const auto& priority : priorities) {
    std::vector<size_t> order(tenants_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), std::cref(priority));
    ArenaLayout layout = place(order, bytes);
    if (layout.size <= peak + peak / kSlackDivisor) return layout;
    if (!best || layout.size < best->size) best = std::move(layout);
  }
  return *std::move(best);
}

int64_t ArenaPlanner::peak_of(std::span<const int64_t> bytes) const {
  int64_t peak = 0;
  for (size_t i = 0; i < tenants_.size(); ++i) {
    int64_t live = aligned(bytes[i]);
    for (const size_t other : tenants_[i].neighbours) live += other < i ? aligned(bytes[other]) : 0;
    peak = std::max(peak, live);
  }
  return peak;
}

// Each goes into the lowest gap that its neighbours leave for it. If that is not at the bottom, it
// hangs from the peak where it can, so that a chain alternates between the two ends.
ArenaLayout ArenaPlanner::place(std::span<const size_t> order,
                                std::span<const int64_t> bytes) const {
  const int64_t ceiling = peak_of(bytes);
  ArenaLayout layout{.places = std::vector<ArenaLayout::Place>(buffer_count_)};
  std::vector<ArenaLayout::Place> taken;
  for (const size_t i : order) {
    if (bytes[i] == 0) continue;
    taken.clear();
    for (const size_t other : tenants_[i].neighbours) {
      const ArenaLayout::Place& place = layout.places[tenants_[other].buffer];
      if (place.size > 0) taken.push_back(place);
    }
    std::ranges::sort(taken, {}, &ArenaLayout::Place::offset);
    int64_t offset = 0;
    for (const ArenaLayout::Place& other : taken) {
      if (offset + bytes[i] <= other.offset) break;
      offset = std::max(offset, other.offset + aligned(other.size));
    }
    const int64_t top = ceiling - aligned(bytes[i]);
    const auto is_below = [&](const auto& other) { return other.offset + other.size <= top; };
    if (offset > 0 && std::ranges::all_of(taken, is_below)) offset = top;
    layout.places[tenants_[i].buffer] = {offset, bytes[i]};
    layout.size = std::max(layout.size, offset + aligned(bytes[i]));
  }
  return layout;
}

}  // namespace stoker::client
