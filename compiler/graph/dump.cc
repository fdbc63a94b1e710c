#include "compiler/graph/dump.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>

#include "artifact/expr_text.h"
#include "artifact/overloaded.h"

namespace stoker::compiler {
namespace {

std::string dump_list(const std::vector<Expr>& exprs) {
  std::vector<std::string> texts;
  for (const Expr& expr : exprs) texts.push_back(dump(expr));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

std::string dump_step(const artifact::Step& step) {
  if (const auto* call = std::get_if<artifact::Call>(&step)) return "call " + call->op;
  if (const auto* check = std::get_if<artifact::Check>(&step))
    return "check " + dump(check->condition);
  return "branch";
}

std::string dump_op(const TensorGraph& graph, const Value& value) {
  namespace p = primitive;
  constexpr std::string_view kReductions[] = {"sum", "product", "minimum", "maximum"};
  return std::visit(
      Overloaded{
          [](const p::Parameter& op) { return fmt::format("parameter {}", op.buffer); },
          [&](const p::Literal& op) {
            return is_float(value.dtype) ? fmt::to_string(std::bit_cast<double>(op.bits))
                                         : fmt::to_string(op.bits);
          },
          [](const p::IndexValue& op) { return "index " + dump(op.value); },
          [](const p::Pointwise& op) { return std::string(op.op.for_floats); },
          [](const p::Reindex& op) { return "reindex " + dump_list(op.index); },
          [](const p::Choose& op) { return "choose " + dump(op.condition); },
          [&](const p::Reduce& op) {
            return std::string(kReductions[static_cast<int>(op.reduction)]);
          },
          [](const p::Copy&) { return std::string("copy"); },
          [](const p::Scatter& op) { return "scatter " + dump_list(op.target.index); },
          [&](const p::External& op) { return dump_step(graph.step(op)); },
          [](const p::Result& op) { return fmt::format("result {}", op.position); },
          [](const p::Updated&) { return std::string("updated"); },
      },
      value.op);
}

}  // namespace

std::string dump(const Expr& expr) {
  return to_string(expr, [](SymbolId id) -> std::string {
    if (id >= kFirstLookup) return fmt::format("t{}", id - kFirstLookup);
    if (id >= kFirstAxis) return fmt::format("i{}", id - kFirstAxis);
    if (id >= kFirstVariable) return id == kRow ? "row" : id == kColumn ? "column" : "lane";
    return fmt::format("s{}", id);
  });
}

std::string dump(const TensorGraph& graph) {
  std::string text;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Value& value = graph[id];
    text += fmt::format("%{}: {}{} = {} of {}\n", id, name_of(value.dtype), dump_list(value.shape),
                        dump_op(graph, value), value.operands);
  }
  return text;
}

}  // namespace stoker::compiler
