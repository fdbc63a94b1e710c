#include "compiler/planning/channels_last.h"

#include <algorithm>
#include <numeric>

#include "compiler/folding/library_call.h"
#include "compiler/folding/usage.h"
#include "compiler/graph/reductions.h"
#include "compiler/lowering/stored_form.h"

namespace stoker::compiler {
namespace {

constexpr int kChannels = 1;
constexpr int kNoAxis = -1;

using Order = std::vector<int>;

// The axes from `first` up to `end`, with `innermost` moved last if it is one of them.
Order order_of(int first, int end, int innermost) {
  Order order(end - first);
  std::iota(order.begin(), order.end(), first);
  if (std::erase(order, innermost) > 0) order.push_back(innermost);
  return order;
}

Order inverse(const Order& order) {
  Order back(order.size());
  for (int n = 0; n < std::ssize(order); ++n) back[order[n]] = n;
  return back;
}

// By their results.
std::map<ValueId, Convolution> choose_convolutions(const TensorGraph& graph, const Usage& usage) {
  std::map<ValueId, Convolution> chosen;
  std::set<ValueId> calls;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Convolution> convolution = Convolution::giving(graph, id);
    // ATen keeps float64 channels-first for cuDNN.
    if (convolution && usage.live()[id] && !usage.is_fixed(id) && graph[id].shape.size() > 3 &&
        graph[id].dtype != DType::kFloat64) {
      chosen.emplace(id, *convolution);
      calls.insert(convolution->external);
    }
  }
  // A filter must be turned at load, or by a kernel that computes it anyway.
  std::erase_if(chosen, [&](const auto& entry) {
    const ValueId filter = entry.second.filter;
    return !usage.can_be_replaced(filter, calls) && !graph[filter].as<primitive::Pointwise>();
  });
  // For a lone convolution, we would only take over the conversions that cuDNN does itself.
  if (chosen.size() == 1) chosen.clear();
  return chosen;
}

bool is_computed(const Value& value) {
  return value.as<primitive::Pointwise>() || value.as<primitive::Choose>() ||
         value.as<primitive::Reduce>() || (value.as<primitive::Reindex>() && !value.as_view());
}

// The axis of its source along which a view moves, when it takes a step along one of its own.
int source_axis(const primitive::Reindex& reindex, int own, const Ranges& ranges) {
  for (int n = static_cast<int>(reindex.index.size()); n-- > 0;) {
    const Expr& index = reindex.index[n];
    if (ranges.typical(index.substitute(*axis(own).as_symbol(), 1)) != ranges.typical(index)) {
      return n;
    }
  }
  return kNoAxis;
}

// For each value, the axis that turns into some convolution's channels.
std::vector<int> find_innermost_axes(const TensorGraph& graph,
                                     const std::map<ValueId, Convolution>& convolutions) {
  std::vector<int> axes(graph.size(), kNoAxis);
  for (const auto& [result, convolution] : convolutions) axes[convolution.input] = kChannels;
  for (ValueId id = graph.size(); id-- > 0;) {
    const Value& value = graph[id];
    if (axes[id] == kNoAxis || !(is_computed(value) || value.as_view())) continue;
    const auto* reindex = value.as<primitive::Reindex>();
    for (size_t n = 0; n < value.operands.size(); ++n) {
      int& passed = axes[value.operands[n]];
      if (passed != kNoAxis) continue;
      passed = reindex && n == 0 ? source_axis(*reindex, axes[id], graph.ranges()) : axes[id];
    }
  }
  // The rest follow their operands, so that a norm's squares still fuse with its other sums.
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!graph[id].as<primitive::Pointwise>()) continue;
    for (const ValueId operand : graph[id].operands) {
      if (axes[id] == kNoAxis && is_computed(graph[operand])) axes[id] = axes[operand];
    }
  }
  return axes;
}

// Defines a computed value anew over reordered axes, and returns it in the old order.
std::optional<Tensor> reordered(const TensorGraph& graph, ValueId id, const std::vector<int>& axes,
                                Rewriter& rewriter) {
  const Value& old = graph[id];
  const int rank = static_cast<int>(old.shape.size());
  const Order order = order_of(0, rank, axes[id]);
  if (const auto* reduction = old.as<primitive::Reduce>()) {
    const Tensor operand = rewriter[old.operands[0]];
    Order operand_order = order;
    std::ranges::copy(order_of(rank, operand.rank(), axes[old.operands[0]]),
                      std::back_inserter(operand_order));
    if (axes[id] == kNoAxis && std::ranges::is_sorted(operand_order)) return std::nullopt;
    // A channel's pixels now lie apart, so `reduce` must decide again whether to split them.
    return reduce(reduction->reduction, operand.permute(operand_order), operand.rank() - rank)
        .permute(inverse(order));
  }
  if (std::ranges::is_sorted(order)) return std::nullopt;

  const IndexMap map = permute_map(old.shape, order);
  Value value{old.op, old.dtype, map.shape, rewriter.operands_of(id)};
  auto* gather = std::get_if<primitive::Reindex>(&value.op);
  if (gather) gather->index = at(gather->index, map.index);
  if (auto* choice = std::get_if<primitive::Choose>(&value.op)) {
    choice->condition = at(choice->condition, map.index);
  }
  TensorGraph& target = rewriter.graph();
  for (ValueId& operand : std::span(value.operands).subspan(gather ? 1 : 0)) {
    operand = Tensor(target, operand).permute(order).id();
  }
  return Tensor(target, target.add(std::move(value))).permute(inverse(order));
}

// ATen tells the layout from the strides of all axes, those of size 1 included.
Shape channels_last_strides(const Shape& shape) {
  const Order order = order_of(0, static_cast<int>(shape.size()), kChannels);
  const Shape in_order = artifact::contiguous_strides(permute_map(shape, order).shape);
  return permute_map(in_order, inverse(order)).shape;
}

CallOperand as_channels_last(const Tensor& tensor) {
  const Tensor turned = tensor.permute(order_of(0, tensor.rank(), kChannels));
  return {stored_form(turned, Strides::kContiguous).base,
          artifact::View{tensor.shape(), channels_last_strides(tensor.shape()), 0}};
}

Tensor add_convolution(const Convolution& convolution, const Shape& shape, Rewriter& rewriter) {
  std::map<std::string, CallOperand> tensors{
      {"input", as_channels_last(rewriter[convolution.input])},
      {"weight", as_channels_last(rewriter[convolution.filter])}};
  if (convolution.bias) tensors.emplace("bias", CallOperand{rewriter[*convolution.bias]});
  return add_library_call(*convolution.call, tensors, shape, channels_last_strides(shape));
}

}  // namespace

Computation use_channels_last(Computation computation) {
  const TensorGraph& graph = computation.graph;
  const Usage usage(computation);
  const std::map<ValueId, Convolution> convolutions = choose_convolutions(graph, usage);
  if (convolutions.empty()) return computation;
  const std::vector<int> axes = find_innermost_axes(graph, convolutions);
  const auto rule = [&](ValueId id, Rewriter& rewriter) -> std::optional<Tensor> {
    if (is_computed(graph[id])) return reordered(graph, id, axes, rewriter);
    if (!convolutions.contains(id)) return std::nullopt;
    return add_convolution(convolutions.at(id), graph[id].shape, rewriter);
  };
  return Rewriter::run(computation, computation.outcome, usage.live(), rule);
}

}  // namespace stoker::compiler
