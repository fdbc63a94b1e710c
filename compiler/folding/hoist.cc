#include "compiler/folding/hoist.h"

#include <algorithm>

#include "compiler/folding/usage.h"
#include "compiler/graph/layout.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

// Less arithmetic on coordinates than this, as for a causal mask, is better done than loaded.
constexpr int kLoadCost = scalar::kMathCost;

// The most that some work of a call needs of a value.
enum class Need : uint8_t { kNothing, kElements, kMemory };

class Chooser {
 public:
  explicit Chooser(const Computation& computation)
      : graph_(computation.graph),
        usage_(computation),
        cost_(graph_.size()),
        strays_(graph_.size()) {
    for (ValueId id = 0; id < graph_.size(); ++id) {
      if (!usage_.live()[id] || !usage_.is_fixed(id)) continue;
      cost_[id] = cost_of(graph_[id]);
      strays_[id] = strays(graph_[id]);
    }
  }

  struct Choice {
    std::vector<ValueId> kept;
    std::vector<bool> on_each_call;
  };

  // Walks back from the results, and stops at the first fixed values that are worth keeping.
  Choice choose() const {
    Choice choice{.on_each_call = std::vector<bool>(graph_.size())};
    std::vector<Need> needs(graph_.size(), Need::kNothing);
    for (ValueId id = graph_.size(); id-- > 0;) {
      const Value& value = graph_[id];
      if (needs[id] == Need::kNothing && !usage_.is_root(id)) continue;
      if (can_be_kept(id) && (needs[id] == Need::kMemory || is_better_loaded(id))) {
        choice.kept.push_back(id);
        continue;
      }
      choice.on_each_call[id] = true;
      const Need need = value.as<primitive::External>() ? Need::kMemory : Need::kElements;
      for (const ValueId operand : value.operands) needs[operand] = std::max(needs[operand], need);
    }
    std::ranges::reverse(choice.kept);
    return choice;
  }

 private:
  // In additions, and at most `kLoadCost`.
  int cost_of(const Value& value) const {
    if (value.as<primitive::Literal>() || value.as<primitive::IndexValue>()) return 0;
    const auto* pointwise = value.as<primitive::Pointwise>();
    if (!pointwise && !value.as_view() && !value.as<primitive::Choose>()) return kLoadCost;
    int cost = pointwise ? pointwise->op.cost : 0;
    for (const ValueId operand : value.operands) cost += cost_[operand];
    return std::min(cost, kLoadCost);
  }

  // Whether it may read outside a source, and so means something only under a `Choose`.
  bool strays(const Value& value) const {
    if (value.as<primitive::Choose>()) return false;
    if (const primitive::Reindex* view = value.as_view()) {
      const Ranges inside = graph_.ranges().over(value.shape);
      const Shape& source = graph_[value.operands[0]].shape;
      for (size_t n = 0; n < source.size(); ++n) {
        const Expr& index = view->index[n];
        if (!proves(both(less_equal(0, index), less(index, source[n])), inside)) return true;
      }
    }
    return (value.as<primitive::Reindex>() || value.as<primitive::Pointwise>()) &&
           std::ranges::any_of(value.operands, [&](ValueId x) { return strays_[x]; });
  }

  bool can_be_kept(ValueId id) const {
    const Value& value = graph_[id];
    // A copy is there to be written, and a parameter is contiguous.
    return usage_.is_fixed(id) && !strays_[id] && !value.as<primitive::Parameter>() &&
           !value.as<primitive::External>() && !value.as<primitive::Copy>() &&
           artifact::product(value.shape) != 0 &&
           strides_in_memory(value) == artifact::contiguous_strides(value.shape) &&
           usage_.is_worth_its_memory(id);
  }

  // Than computed, by a kernel that needs its elements.
  bool is_better_loaded(ValueId id) const {
    const Value& value = graph_[id];
    if (value.as_view() || cost_[id] < kLoadCost) return false;
    const auto* pointwise = value.as<primitive::Pointwise>();
    return !pointwise || pointwise->op != scalar::kCast ||
           size_of(value.dtype) < size_of(graph_[value.operands[0]].dtype);
  }

  const TensorGraph& graph_;
  Usage usage_;
  // By fixed value.
  std::vector<int> cost_;
  std::vector<bool> strays_;
};

Computation setup_for(const Computation& computation, const std::vector<ValueId>& kept) {
  Outcome outcome;
  std::vector<bool> needed(computation.graph.size());
  for (const ValueId id : kept) {
    outcome.outputs.emplace_back().value = artifact::TensorRef{id, {}};
    needed[id] = true;
  }
  for (ValueId id = computation.graph.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const ValueId operand : computation.graph[id].operands) needed[operand] = true;
  }
  return Rewriter::run(computation, outcome, needed,
                       [](ValueId, Rewriter&) { return std::nullopt; });
}

}  // namespace

Phases hoist(Computation computation, int parameter_count) {
  const Chooser::Choice choice = Chooser(computation).choose();
  Computation setup = setup_for(computation, choice.kept);
  if (choice.kept.empty()) return {std::move(setup), std::move(computation)};

  const auto rule = [&](ValueId id, Rewriter& rewriter) -> std::optional<Tensor> {
    const auto place = std::ranges::lower_bound(choice.kept, id);
    if (place == choice.kept.end() || *place != id) return std::nullopt;
    const auto buffer = static_cast<BufferId>(parameter_count + (place - choice.kept.begin()));
    const Value& value = computation.graph[id];
    TensorGraph& graph = rewriter.graph();
    return Tensor(graph, graph.add({primitive::Parameter{buffer}, value.dtype, value.shape, {}}));
  };
  return {std::move(setup),
          Rewriter::run(computation, computation.outcome, choice.on_each_call, rule)};
}

}  // namespace stoker::compiler
