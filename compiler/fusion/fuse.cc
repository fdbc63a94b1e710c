#include "compiler/fusion/fuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "artifact/error.h"
#include "compiler/graph/dump.h"

namespace stoker::compiler {
namespace {

// These limit what a kernel holds in registers, and keep its parameters well under CUDA's 4 KB.
constexpr size_t kMaxMembers = 24;
constexpr size_t kMaxInstructions = 400;
constexpr int kMaxReductions = 8;

// The ways in which `columns` can be a run of neighbouring axes of `shape`, the last axes first.
std::vector<Expr> column_strides(const Shape& shape, const Expr& columns) {
  std::vector<Expr> strides{1};
  for (size_t end = shape.size(); end-- > 1;) {
    const Expr stride = artifact::product(std::span(shape).subspan(end));
    for (size_t begin = 0; begin < end && stride != strides.back(); ++begin) {
      if (artifact::product(std::span(shape).subspan(begin, end - begin)) == columns) {
        strides.push_back(stride);
      }
    }
  }
  return strides;
}

// Takes the staged values in order, and puts each into an earlier kernel if it can.
class Fuser {
 public:
  Fuser(const TensorGraph& graph, const std::vector<Fate>& fates)
      : graph_(graph),
        fates_(fates),
        slot_of_(graph.size(), kNowhere),
        last_reader_(graph.size(), kNowhere),
        read_outside_(graph.size()) {}

  std::vector<Task> run(const Outcome& outcome) && {
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (fates_[id] == Fate::kStaged) place(id);
    }
    const auto keep = [this](ValueId id) { read_outside_[id] = true; };
    for (const artifact::Argument& output : outcome.outputs) for_each_buffer(output, keep);
    for (const auto& [parameter, value] : outcome.mutated_parameters) keep(value);

    std::ranges::stable_sort(slots_, {}, &Slot::order);
    std::vector<Task> tasks;
    for (Slot& slot : slots_) {
      if (!slot.group) {
        tasks.emplace_back(slot.value);
        continue;
      }
      for (Group::Member& member : slot.group->members) member.stored = read_outside_[member.value];
      std::optional<LoopNest> nest = build_loop_nest(graph_, fates_, *slot.group);
      ensure(nest.has_value(), "a fused group has no loop nest");
      if (!nest->stores.empty()) tasks.emplace_back(std::move(*nest));
    }
    return tasks;
  }

 private:
  static constexpr int kNowhere = -1;

  struct Slot {
    ValueId value = 0;
    std::optional<Group> group;
    int order = 0;
    bool has_readers = false;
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

    int slot = needs_kernel && !is_barrier(value) ? join_some_kernel(id, inputs) : kNowhere;
    if (slot == kNowhere) {
      slot = static_cast<int>(slots_.size());
      slots_.push_back(
          {id, needs_kernel ? std::optional(group_of(graph_, id)) : std::nullopt, next_order_++});
      if (is_barrier(value)) barrier_ = slots_.back().order;
      // A kernel may move up, but never above the check that makes it safe.
      if (is_check(value)) slots_.back().order = barrier_;
    }
    slot_of_[id] = slot;
    for (const ValueId input : inputs) {
      if (needs_kernel) last_reader_[input] = slot;
      if (slot_of_[input] == slot) continue;
      read_outside_[input] = true;
      if (slot_of_[input] != kNowhere) slots_[slot_of_[input]].has_readers = true;
    }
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

  // Tries the kernels that make the value's inputs, which saves a write and a read. Then those that
  // read the same input of its own size, which saves a read.
  int join_some_kernel(ValueId id, const std::vector<ValueId>& inputs) {
    const Group alone = group_of(graph_, id);
    std::set<int, std::greater<>> producers;
    std::set<int, std::greater<>> siblings;
    for (const ValueId input : inputs) {
      producers.insert(slot_of_[input]);
      if (artifact::product(graph_[input].shape) == alone.rows * alone.columns) {
        siblings.insert(last_reader_[input]);
      }
    }
    for (const auto& candidates : {producers, siblings}) {
      for (const int slot : candidates) {
        if (slot != kNowhere && try_to_join(slot, alone, inputs)) return slot;
      }
    }
    return kNowhere;
  }

  bool try_to_join(int index, const Group& alone, const std::vector<ValueId>& inputs) {
    Slot& slot = slots_[index];
    if (!slot.group || slot.order <= barrier_ || slot.group->members.size() >= kMaxMembers)
      return false;
    // If an input comes later than the kernel, the kernel must move down to the value.
    const bool must_wait = std::ranges::any_of(inputs, [&](ValueId input) {
      return slot_of_[input] != kNowhere && slots_[slot_of_[input]].order > slot.order;
    });
    if (must_wait && slot.has_readers) return false;
    // The arrangement with the shortest code is the one that shares most loads.
    std::optional<Group> best;
    size_t limit = kMaxInstructions;
    for (Group& merged : arrangements(*slot.group, alone)) {
      const std::optional<LoopNest> nest = build_loop_nest(graph_, fates_, merged);
      if (!nest || nest->body.size() >= limit) continue;
      if (std::ranges::count_if(nest->body, &Instruction::as<primitive::Reduce>) > kMaxReductions)
        continue;
      limit = nest->body.size();
      best = std::move(merged);
    }
    if (!best) return false;
    slot.group = std::move(best);
    if (must_wait) slot.order = next_order_++;
    return true;
  }

  // The ways in which the sizes allow `alone` to share the rows and columns of `group`.
  std::vector<Group> arrangements(const Group& group, const Group& alone) const {
    const ValueId id = alone.members[0].value;
    std::vector<Group> found;
    const auto add = [&](Group merged, const Expr& column_stride) {
      merged.members.push_back({id, column_stride});
      found.push_back(std::move(merged));
    };
    if (alone.rows == group.rows && (alone.columns == 1 || alone.columns == group.columns)) {
      add(group, 1);
    } else if (alone.columns == 1 && alone.rows == group.rows * group.columns) {
      for (const Expr& stride : column_strides(graph_[id].shape, group.columns)) add(group, stride);
    } else if (group.columns == 1 && group.rows == alone.rows * alone.columns) {
      const Shape& shape = graph_[group.members.back().value].shape;
      for (const Expr& stride : column_strides(shape, alone.columns)) {
        Group reshaped{alone.rows, alone.columns, group.members};
        for (Group::Member& member : reshaped.members) member.column_stride = stride;
        add(std::move(reshaped), 1);
      }
    }
    return found;
  }

  const TensorGraph& graph_;
  const std::vector<Fate>& fates_;
  std::vector<Slot> slots_;
  // By value.
  std::vector<int> slot_of_;
  std::vector<int> last_reader_;
  std::vector<bool> read_outside_;
  int next_order_ = 0;
  int barrier_ = kNowhere;
};

}  // namespace

std::vector<Task> fuse(const TensorGraph& graph, const Outcome& outcome,
                       const std::vector<Fate>& fates) {
  return Fuser(graph, fates).run(outcome);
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
