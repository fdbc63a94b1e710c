#include "compiler/fusion/staging.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/fusion/traffic.h"

namespace stoker::compiler {
namespace {

// A value is cheap to compute twice if that takes this many additions, and reads at most this much
// more than loading the value would.
constexpr int kCheapCost = 9;
constexpr double kCheapReadFactor = 1.25;
constexpr size_t kCheapMaxSources = 4;
// A broadcast repeats its source's work for every element. Below this, memory hides it.
constexpr int kMaxBroadcastCost = 40;
// Bounds a kernel's length, its parameters and the depth of recursion.
constexpr int kMaxInlinedValues = 256;

bool is_computed_by_element(const Value& value) {
  return value.as<primitive::Literal>() || value.as<primitive::IndexValue>() ||
         value.as<primitive::Pointwise>() || value.as<primitive::Reindex>() ||
         value.as<primitive::Choose>();
}

class Stager {
 public:
  Stager(const TensorGraph& graph, const Outcome& outcome)
      : graph_(graph), fates_(graph.size(), Fate::kDead), work_(graph.size()) {
    const auto stage = [this](ValueId id) { fates_[id] = Fate::kStaged; };
    for (const artifact::Argument& output : outcome.outputs) for_each_buffer(output, stage);
    for (const auto& [parameter, value] : outcome.mutated_parameters) stage(value);
  }

  std::vector<Fate> run() && {
    mark_live_and_required();
    estimate_work();
    stage_what_is_shared();
    stage_what_is_too_long();
    return std::move(fates_);
  }

 private:
  // What inlining a value takes, if nothing more gets staged.
  struct Work {
    int cost = 0;
    std::set<ValueId> sources;
    bool uses_reduction = false;
    bool spreads_reduction = false;  // over the row that it came from, as a norm does
  };

  // One way in which a value's elements are visited: from a stage, through a chain of views.
  struct Use {
    int path = 0;  // 0 for none yet
    bool several = false;
    bool repeated = false;
    bool viewed = false;  // directly
  };

  void mark_live_and_required() {
    for (ValueId id = graph_.size(); id-- > 0;) {
      const Value& value = graph_[id];
      if (fates_[id] == Fate::kDead && !has_effects(graph_, value)) continue;
      if (!is_computed_by_element(value)) fates_[id] = Fate::kStaged;
      for (const ValueId operand : value.operands) {
        const Fate least = value.as<primitive::External>() ? Fate::kStaged : Fate::kInlined;
        fates_[operand] = std::max(fates_[operand], least);
      }
    }
  }

  void estimate_work() {
    for (ValueId id = 0; id < graph_.size(); ++id) {
      Work& work = work_[id];
      if (fates_[id] != Fate::kInlined) {
        work.sources = {id};
        work.uses_reduction = graph_[id].as<primitive::Reduce>();
        continue;
      }
      const Value& value = graph_[id];
      const auto* pointwise = value.as<primitive::Pointwise>();
      work.cost = pointwise ? pointwise->op.cost : !value.as_view() && !value.operands.empty();
      for (const ValueId operand : std::set(value.operands.begin(), value.operands.end())) {
        work.cost = std::min(work.cost + work_[operand].cost, kMaxBroadcastCost + 1);
        work.uses_reduction |= work_[operand].uses_reduction;
        work.spreads_reduction |=
            work_[operand].spreads_reduction ||
            (work_[operand].uses_reduction &&
             artifact::product(value.shape) != artifact::product(graph_[operand].shape));
        if (work.sources.size() > kCheapMaxSources) continue;
        work.sources.insert(work_[operand].sources.begin(), work_[operand].sources.end());
      }
      // A norm has ended by the time that it is concatenated.
      if (value.as<primitive::Choose>()) work.spreads_reduction = false;
    }
  }

  bool is_cheap(ValueId id) const {
    const Work& work = work_[id];
    if (work.cost > kCheapCost || work.sources.size() > kCheapMaxSources) return false;
    // A source that is larger than the value is only read in part.
    const double own_bytes = typical_bytes(graph_, id);
    double bytes = 0;
    for (const ValueId source : work.sources) {
      bytes += std::min(typical_bytes(graph_, source),
                        own_bytes * size_of(graph_[source].dtype) / size_of(graph_[id].dtype));
    }
    return bytes <= kCheapReadFactor * own_bytes;
  }

  bool is_worth_staging(ValueId id, const Use& use) const {
    // A view is free, and one under a `Choose` could not be computed alone.
    if (graph_[id].as_view()) return false;
    // A norm should end in the kernel that holds its rows, and past a view that may be too late.
    if (use.viewed && work_[id].spreads_reduction) return true;
    return (use.several && !is_cheap(id)) || (use.repeated && work_[id].cost > kMaxBroadcastCost);
  }

  void stage_what_is_shared() {
    std::vector<Use> uses(graph_.size());
    int paths = 0;
    for (ValueId id = graph_.size(); id-- > 0;) {
      if (fates_[id] == Fate::kDead) continue;
      const Value& value = graph_[id];
      Use use = uses[id];
      if (fates_[id] == Fate::kInlined && is_worth_staging(id, use)) fates_[id] = Fate::kStaged;
      if (fates_[id] == Fate::kStaged) use = {.path = ++paths};
      for (size_t n = 0; n < value.operands.size(); ++n) {
        const ValueId operand = value.operands[n];
        Use passed = use;
        if (n == 0 && value.as<primitive::Reindex>()) {
          passed.path = ++paths;
          passed.repeated |= typical_bytes(graph_, id) > 4 * typical_bytes(graph_, operand);
        }
        Use& merged = uses[operand];
        merged.several |= passed.several || (merged.path != 0 && merged.path != passed.path);
        merged.repeated |= passed.repeated;
        merged.viewed |= n == 0 && value.as<primitive::Reindex>();
        merged.path = passed.path;
      }
    }
  }

  void stage_what_is_too_long() {
    std::vector<std::set<ValueId>> inlined(graph_.size());
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (fates_[id] != Fate::kInlined) continue;
      inlined[id] = {id};
      for (const ValueId operand : graph_[id].operands) {
        inlined[id].insert(inlined[operand].begin(), inlined[operand].end());
      }
      if (std::ssize(inlined[id]) > kMaxInlinedValues && !graph_[id].as_view()) {
        fates_[id] = Fate::kStaged;
        inlined[id].clear();
      }
    }
  }

  const TensorGraph& graph_;
  std::vector<Fate> fates_;
  std::vector<Work> work_;
};

}  // namespace

bool has_effects(const TensorGraph& graph, const Value& value) {
  const auto* external = value.as<primitive::External>();
  if (!external) return false;
  const auto* call = std::get_if<artifact::Call>(&graph.step(*external));
  return !call || call->kind != artifact::Call::Kind::kLibrary;
}

std::vector<Fate> decide_fates(const TensorGraph& graph, const Outcome& outcome) {
  return Stager(graph, outcome).run();
}

std::vector<ValueId> staged_inputs(const TensorGraph& graph, const std::vector<Fate>& fates,
                                   ValueId value) {
  std::vector<ValueId> inputs;
  std::set<ValueId> seen;
  for (std::vector<ValueId> open{value}; !open.empty();) {
    const Value& user = graph[open.back()];
    open.pop_back();
    for (const ValueId operand : user.operands) {
      if (seen.insert(operand).second)
        (fates[operand] == Fate::kStaged ? inputs : open).push_back(operand);
    }
  }
  return inputs;
}

ValueId home_of(const TensorGraph& graph, ValueId value) {
  if (graph[value].as<primitive::Scatter>()) return graph[value].operands[0];
  return graph[value].as<primitive::Updated>() ? graph[value].operands[1] : value;
}

}  // namespace stoker::compiler
