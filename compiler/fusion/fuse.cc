#include "compiler/fusion/fuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "artifact/error.h"
#include "compiler/fusion/traffic.h"
#include "compiler/graph/dump.h"

namespace stoker::compiler {
namespace {

// These bound a kernel's length and its accumulators, and keep its parameters well under 4 KB.
constexpr size_t kMaxMembers = 24;
constexpr size_t kMaxSlabs = 8;
constexpr size_t kMaxInstructions = 400;
constexpr int kMaxReductions = 8;

bool fits_in_a_kernel(const LoopNest& nest) {
  return nest.body.size() < kMaxInstructions &&
         std::ranges::count_if(nest.body, &Instruction::is_reduction) <= kMaxReductions;
}

// Takes the staged values in order, and puts each into the earlier kernel where it saves most.
class Fuser {
 public:
  Fuser(const TensorGraph& graph, const Outcome& outcome, const std::vector<Fate>& fates)
      : graph_(graph),
        fates_(fates),
        slot_of_(graph.size(), kNowhere),
        last_reader_(graph.size(), kNowhere),
        in_memory_(graph.size()) {
    const auto keep = [this](ValueId id) { in_memory_[id] = true; };
    for (const artifact::Argument& output : outcome.outputs) for_each_buffer(output, keep);
    for (const auto& [parameter, value] : outcome.mutated_parameters) keep(value);
    for (ValueId id = 0; id < graph.size(); ++id) {
      if (fates[id] == Fate::kStaged && graph[id].as<primitive::External>()) {
        std::ranges::for_each(graph[id].operands, keep);
      }
    }
  }

  std::vector<Task> run() && {
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (fates_[id] == Fate::kStaged) place(id);
    }
    std::ranges::stable_sort(slots_, {}, &Slot::order);
    std::vector<Task> tasks;
    for (const Slot& slot : slots_) {
      if (slot.step) tasks.emplace_back(*slot.step);
      if (!slot.group) continue;
      LoopNest nest = nest_of(*slot.group);
      if (!nest.stores.empty()) tasks.emplace_back(std::move(nest));
    }
    return tasks;
  }

 private:
  static constexpr int kNowhere = -1;

  // A kernel, a step that needs none, or with neither the point by which a value is complete.
  struct Slot {
    std::optional<Group> group;
    std::optional<ValueId> step;
    int order = 0;
    bool has_readers = false;
  };

  // Work to be placed, and the staged values that it reads.
  struct Work {
    Group group;
    std::vector<ValueId> inputs;
  };

  // Where some work could go.
  struct Offer {
    int slot = kNowhere;  // for a kernel of its own
    Group group;
    double added_cost = 0;
    size_t instructions = 0;
  };

  void place(ValueId id) {
    const Value& value = graph_[id];
    if (value.as<primitive::Parameter>()) return;
    if (value.as<primitive::Result>() || value.as<primitive::Updated>()) {
      slot_of_[id] = slot_of_[value.operands[0]];
      return;
    }
    const std::vector<ValueId> inputs = staged_inputs(graph_, fates_, id);
    const bool needs_kernel =
        !value.as<primitive::External>() && artifact::product(value.shape) != 0 &&
        !(value.as<primitive::Copy>() && fates_[value.operands[0]] == Fate::kStaged);
    if (!needs_kernel) {
      slot_of_[id] = add_slot({.step = id});
      // A kernel may move up, but never above the check that makes it safe.
      if (is_check(value)) slots_.back().order = barrier_;
      note_reads(slot_of_[id], inputs);
    } else if (const Work whole{group_of(graph_, id), inputs}; is_barrier(value)) {
      slot_of_[id] = accept({.group = whole.group}, inputs);
    } else {
      slot_of_[id] = place_computed(id, whole);
    }
    if (is_barrier(value)) barrier_ = slots_[slot_of_[id]].order;
  }

  bool is_check(const Value& value) const {
    const auto* external = value.as<primitive::External>();
    return external && std::holds_alternative<artifact::Check>(graph_.step(*external));
  }

  // No work moves across a step that may write in place, or give a size its value.
  bool is_barrier(const Value& value) const {
    if (value.as<primitive::Scatter>()) return true;
    return has_effects(graph_, value) && !is_check(value);
  }

  // Concatenations that are bound for memory have two more ways to get there.
  int place_computed(ValueId id, const Work& whole) {
    Offer best = best_offer(whole);
    const auto slabs = in_memory_[id] ? slabs_of(graph_, fates_, id) : std::vector<Slab>();
    if (slabs.empty() || slabs.size() > kMaxSlabs) return accept(std::move(best), whole.inputs);

    // One thread for the same element of all slabs, as in a rotary embedding, shares their loads.
    if (std::ranges::count(slabs, slabs.front().size, &Slab::size) == std::ssize(slabs)) {
      Work abreast{group_of(graph_, id, slabs.front()), whole.inputs};
      for (const Slab& slab : slabs | std::views::drop(1)) {
        abreast.group.members.push_back({.value = id, .slab = slab});
      }
      if (Offer offer = best_offer(abreast); offer.added_cost < best.added_cost) {
        best = std::move(offer);
      }
    }

    // Or each slab is written in place by the kernel that makes its source.
    const std::vector<Work> parts = parts_for_producers(id, slabs, whole.inputs);
    double cost = 0;
    for (const Work& part : parts) cost += best_offer(part).added_cost;
    if (parts.size() < 2 || cost >= best.added_cost) return accept(std::move(best), whole.inputs);
    std::vector<int> writers;
    for (const Work& part : parts) writers.push_back(accept(best_offer(part), part.inputs));
    for (const int writer : writers) slots_[writer].has_readers = true;
    return add_slot({});
  }

  // The slabs, with neighbours that no kernel will take joined up again.
  std::vector<Work> parts_for_producers(ValueId id, const std::vector<Slab>& slabs,
                                        const std::vector<ValueId>& inputs) const {
    const auto work_for = [&](const Slab& slab) {
      Work work{group_of(graph_, id, slab), inputs};
      const std::vector<Access> accesses = nest_of(work.group).accesses();
      std::erase_if(work.inputs, [&](ValueId input) {
        return std::ranges::count(accesses, home_of(graph_, input), &Access::buffer) == 0;
      });
      return work;
    };
    std::vector<Work> parts;
    std::optional<Slab> left_over;
    for (const Slab& slab : slabs) {
      Work part = work_for(slab);
      if (best_offer(part).slot != kNowhere) {
        left_over.reset();
        parts.push_back(std::move(part));
      } else if (left_over) {
        left_over->size = left_over->size + slab.size;
        parts.back() = work_for(*left_over);
      } else {
        left_over = slab;
        parts.push_back(std::move(part));
      }
    }
    return parts;
  }

  // Asks the kernels that make the work's inputs, which saves a write and a read, and those that
  // read a large one too, which saves a read.
  Offer best_offer(const Work& work) const {
    const int64_t elements = graph_.ranges().typical(work.group.rows * work.group.columns);
    std::set<int, std::greater<>> candidates;
    for (const ValueId input : work.inputs) {
      candidates.insert(slot_of_[input]);
      if (graph_.ranges().typical(artifact::product(graph_[input].shape)) >= elements) {
        candidates.insert(last_reader_[input]);
      }
    }
    const double stores = cost_of_storing(work.inputs, kNowhere);
    Offer best{.group = work.group, .added_cost = cost_of(nest_of(work.group), graph_) + stores};
    for (const int slot : candidates) {
      if (!can_take(slot, work)) continue;
      const Group& group = *slots_[slot].group;
      std::optional<double> cost_before;
      for (Group& merged : arrangements(graph_, group, work.group)) {
        const std::optional<LoopNest> nest = try_nest(merged);
        if (!nest || !fits_in_a_kernel(*nest)) continue;
        if (!cost_before) cost_before = cost_of(nest_of(group), graph_);
        const double added =
            cost_of(*nest, graph_) - *cost_before + cost_of_storing(work.inputs, slot);
        // Among equals, the shortest code shares most.
        if (std::pair(added, nest->body.size()) < std::pair(best.added_cost, best.instructions)) {
          best = {slot, std::move(merged), added, nest->body.size()};
        }
      }
    }
    return best;
  }

  // Of the inputs that would have to go to memory just for a reader in this slot.
  double cost_of_storing(const std::vector<ValueId>& inputs, int reader) const {
    double bytes = 0;
    for (const ValueId input : inputs) {
      const int writer = slot_of_[input];
      if (in_memory_[input] || writer == kNowhere || writer == reader) continue;
      bytes += typical_bytes(graph_, input);
    }
    return bytes;
  }

  // If an input comes later than the kernel, the kernel must move down to the work.
  bool must_wait(int slot, const std::vector<ValueId>& inputs) const {
    return std::ranges::any_of(inputs, [&](ValueId input) {
      return slot_of_[input] != kNowhere && slots_[slot_of_[input]].order > slots_[slot].order;
    });
  }

  bool can_take(int slot, const Work& work) const {
    if (slot == kNowhere || !slots_[slot].group || slots_[slot].order <= barrier_) return false;
    if (slots_[slot].group->members.size() + work.group.members.size() > kMaxMembers) return false;
    return !slots_[slot].has_readers || !must_wait(slot, work.inputs);
  }

  int accept(Offer offer, const std::vector<ValueId>& inputs) {
    const int slot = offer.slot == kNowhere ? add_slot({}) : offer.slot;
    slots_[slot].group = std::move(offer.group);
    if (must_wait(slot, inputs)) slots_[slot].order = next_order_++;
    if (offer.slot != kNowhere) {
      for (const ValueId input : inputs) try_to_absorb(slot, input);
    }
    for (const ValueId input : inputs) last_reader_[input] = slot;
    note_reads(slot, inputs);
    return slot;
  }

  // Work can join only one of the kernels that make its inputs, but the others may follow it there.
  void try_to_absorb(int slot, ValueId input) {
    const int other = slot_of_[input];
    Group& group = *slots_[slot].group;
    if (other == slot || !can_take(other, {group, {}}) || slots_[other].has_readers) return;
    const Group& maker = *slots_[other].group;
    if (maker.rows != group.rows || maker.columns != group.columns) return;
    Group merged = maker;
    merged.members.insert(merged.members.end(), group.members.begin(), group.members.end());
    const std::optional<LoopNest> nest = try_nest(merged);
    if (!nest || !fits_in_a_kernel(*nest)) return;
    const double apart = cost_of(nest_of(maker), graph_) + cost_of(nest_of(group), graph_);
    if (cost_of(*nest, graph_) >= apart) return;
    for (const Group::Member& member : maker.members) slot_of_[member.value] = slot;
    slots_[other].group.reset();
    group = std::move(merged);
  }

  int add_slot(Slot slot) {
    slot.order = next_order_++;
    slots_.push_back(std::move(slot));
    return static_cast<int>(slots_.size() - 1);
  }

  void note_reads(int slot, const std::vector<ValueId>& inputs) {
    for (const ValueId input : inputs) {
      if (slot_of_[input] == slot) continue;
      in_memory_[input] = true;
      if (slot_of_[input] != kNowhere) slots_[slot_of_[input]].has_readers = true;
    }
  }

  // It stores what is known so far to be needed outside it.
  std::optional<LoopNest> try_nest(Group group) const {
    for (Group::Member& member : group.members) member.stored = in_memory_[member.value];
    return build_loop_nest(graph_, fates_, group, simplified_);
  }

  LoopNest nest_of(const Group& group) const {
    std::optional<LoopNest> nest = try_nest(group);
    ensure(nest.has_value(), "a fused group has no loop nest");
    return *std::move(nest);
  }

  const TensorGraph& graph_;
  const std::vector<Fate>& fates_;
  std::vector<Slot> slots_;
  // By value.
  std::vector<int> slot_of_;
  std::vector<int> last_reader_;
  std::vector<bool> in_memory_;
  int next_order_ = 0;
  int barrier_ = kNowhere;
  mutable SimplifiedIndices simplified_;
};

}  // namespace

std::vector<Task> fuse(const TensorGraph& graph, const Outcome& outcome,
                       const std::vector<Fate>& fates) {
  return Fuser(graph, outcome, fates).run();
}

std::string dump(const std::vector<Task>& tasks) {
  std::string text;
  const auto access = [&](const char* verb, ValueId id, const Expr& offset, const Expr& mask) {
    text += fmt::format("  {} %{}[{}]{}\n", verb, id, dump(offset),
                        mask == 1 ? "" : " if " + dump(mask));
  };
  for (const Task& task : tasks) {
    const auto* nest = std::get_if<LoopNest>(&task);
    if (!nest) {
      text += fmt::format("step %{}\n", std::get<ValueId>(task));
      continue;
    }
    text += fmt::format("kernel over ({}) x ({})\n", dump(nest->rows), dump(nest->columns));
    for (const Instruction& instruction : nest->body) {
      if (const auto* load = instruction.as<loop::Load>())
        access("load", load->source, load->offset, load->mask);
    }
    for (const Store& store : nest->stores) access("store", store.target, store.offset, store.mask);
  }
  return text;
}

}  // namespace stoker::compiler
