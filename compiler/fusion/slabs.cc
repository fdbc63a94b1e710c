#include "compiler/fusion/slabs.h"

#include <algorithm>
#include <set>

#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

class CutFinder {
 public:
  CutFinder(const TensorGraph& graph, const std::vector<Fate>& fates, ValueId root)
      : graph_(graph), fates_(fates), ranges_(graph.ranges().over(graph[root].shape)) {
    visit(root, identity_map(graph[root].shape).index);
  }

  int axis() const { return axis_ - kFirstAxis; }
  const std::set<Expr>& cuts() const { return cuts_; }

 private:
  void visit(ValueId id, std::vector<Expr> coordinates) {
    if (!seen_.insert(id).second) return;
    const Value& value = graph_[id];
    if (const auto* choice = value.as<primitive::Choose>()) {
      note(simplify(at(choice->condition, coordinates), ranges_));
    } else if (const auto* view = value.as_view()) {
      if (fates_[value.operands[0]] != Fate::kInlined) return;
      coordinates = at(view->index, coordinates);
    } else if (!value.as<primitive::Pointwise>() && !value.as<primitive::Copy>()) {
      return;
    }
    for (const ValueId operand : value.operands) {
      if (fates_[operand] == Fate::kInlined) visit(operand, coordinates);
    }
  }

  // Takes `axis < size` and `axis >= size`, on the first axis that has one.
  void note(const Expr& condition) {
    const Expr::Atom* test = condition.as_atom();
    if (!test || test->op != Expr::Op::kIsNonNegative) return;
    const LinearForm form = linear_form(test->operands[0]);
    if (form.terms.size() != 1) return;
    const auto& [sign, part] = form.terms.front();
    const std::optional<SymbolId> variable = part.as_symbol();
    if (!variable || (sign != 1 && sign != -1) || (!cuts_.empty() && *variable != axis_)) return;
    axis_ = *variable;
    cuts_.insert(sign == 1 ? -form.base : form.base + 1);
  }

  const TensorGraph& graph_;
  const std::vector<Fate>& fates_;
  Ranges ranges_;
  std::set<ValueId> seen_;
  SymbolId axis_ = 0;
  std::set<Expr> cuts_;
};

}  // namespace

std::vector<Slab> slabs_of(const TensorGraph& graph, const std::vector<Fate>& fates,
                           ValueId value) {
  const CutFinder finder(graph, fates, value);
  if (finder.cuts().empty()) return {};
  const Ranges& ranges = graph.ranges();
  std::vector<Expr> ends(finder.cuts().begin(), finder.cuts().end());
  std::ranges::stable_sort(ends, {}, [&](const Expr& end) { return ranges.typical(end); });
  ends.push_back(graph[value].shape[finder.axis()]);

  std::vector<Slab> slabs;
  Expr start = 0;
  for (const Expr& end : ends) {
    if (end == start || !ranges.proves_non_negative(end - start)) return {};
    slabs.push_back({finder.axis(), start, end - start});
    start = end;
  }
  return slabs;
}

}  // namespace stoker::compiler
