#include "compiler/planning/store_operands.h"

#include <algorithm>
#include <cmath>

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
  // On a GPU, other layouts are rejected or take the slow path. ATen pads a float mask's rows
  // itself.
  return argument == "attn_mask" ? Strides::kAlignedStart : Strides::kAlignedRows;
}

// What ATen would make of a bool mask inside each attention: 0 and -inf, in rows that are padded to
// the alignment of its kernels. Made here, it is shared by all layers.
Tensor additive_mask(const Tensor& mask, DType dtype) {
  constexpr int kRowAlignment = 16;
  const int last = mask.rank() - 1;
  // Broadcast axes stay broadcast.
  IndexMap distinct = identity_map(mask.shape());
  IndexMap back = distinct;
  const primitive::Reindex* view = mask.value().as_view();
  for (int n = 0; view && n < last; ++n) {
    const auto varies = [&](const Expr& index) { return index.uses(*axis(n).as_symbol()); };
    if (std::ranges::any_of(view->index, varies)) continue;
    distinct.shape[n] = 1;
    distinct.index[n] = back.index[n] = 0;
  }
  const Tensor zero = real_literal(mask.graph(), 0, compute_type(dtype));
  const Tensor rows = where(mask.view(distinct), zero, -INFINITY)
                          .to(dtype)
                          .slice(last, 0, ceil_div(mask.size(last), kRowAlignment) * kRowAlignment);
  return choose(less(axis(last), mask.size(last)), rows, zero.to(dtype).expand(rows.shape()))
      .view(back);
}

struct Operands {
  void make_mask_additive(const artifact::Call& call) {
    const auto position_of = [&](std::string_view name) -> const TensorRef* {
      const auto named = std::ranges::find(call.arguments, name, &artifact::NamedArgument::name);
      return named == call.arguments.end() ? nullptr : named->value.as<TensorRef>();
    };
    const TensorRef* const query = position_of("query");
    const TensorRef* const given = position_of("attn_mask");
    if (aten_name(call.op) != "scaled_dot_product_attention" || !query || !given) return;
    const Tensor mask(graph, values[given->buffer]);
    if (mask.dtype() != DType::kBool || mask.rank() == 0 || artifact::product(mask.shape()) == 0)
      return;
    values[given->buffer] = additive_mask(mask, graph[values[query->buffer]].dtype).id();
  }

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
      if (is_library_step(step)) operands.make_mask_additive(*call);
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
