#include "compiler/planning/store_operands.h"

#include "compiler/capture/operator_effects.h"
#include "compiler/folding/library_call.h"
#include "compiler/folding/usage.h"
#include "compiler/lowering/stored_form.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::TensorRef;

// Lowering drops every `clone` and `contiguous`, so each call must say what it needs.
Strides operand_strides(const artifact::Step& step, std::string_view argument) {
  // A convolution's result follows its input's layout, and we ask for a contiguous one.
  if (!is_library_step(step) || is_convolution_step(step)) return Strides::kContiguous;
  if (aten_name(std::get<artifact::Call>(step).op) != "scaled_dot_product_attention") {
    return Strides::kAny;
  }
  // On a GPU, other layouts are rejected or take the slow path. ATen pads a mask's rows itself.
  return argument == "attn_mask" ? Strides::kAlignedStart : Strides::kAlignedRows;
}

struct Operands {
  void store(TensorRef& tensor, Strides allowed) {
    if (tensor.view) return;  // an earlier pass has chosen its layout
    const StoredForm form = stored_form({graph, values[tensor.buffer]}, allowed);
    values[tensor.buffer] = form.base.id();
    tensor.view = form.view;
  }

  void store(Argument& argument, Strides allowed) {
    if (auto* tensor = std::get_if<TensorRef>(&argument.value)) store(*tensor, allowed);
    if (auto* list = std::get_if<Argument::List>(&argument.value)) {
      for (Argument& item : *list) store(item, allowed);
    }
  }

  TensorGraph& graph;
  std::vector<ValueId> values;
};

}  // namespace

Computation store_operands(const Computation& computation) {
  const auto rule = [&](ValueId id, Rewriter& rewriter) -> std::optional<Tensor> {
    const auto* external = computation.graph[id].as<primitive::External>();
    if (!external) return std::nullopt;
    artifact::Step step = computation.graph.step(*external);
    Operands operands{rewriter.graph(), rewriter.operands_of(id)};
    if (auto* call = std::get_if<artifact::Call>(&step)) {
      for (artifact::NamedArgument& named : call->arguments) {
        operands.store(named.value, operand_strides(step, named.name));
      }
    } else if (auto* branch = std::get_if<artifact::Branch>(&step)) {
      operands.store(branch->predicate, Strides::kAny);
      for (TensorRef& operand : branch->operands) operands.store(operand, Strides::kContiguous);
    }
    return rewriter.add_step(id, std::move(step), std::move(operands.values));
  };
  return Rewriter::run(computation, computation.outcome, Usage(computation).live(), rule);
}

}  // namespace stoker::compiler
