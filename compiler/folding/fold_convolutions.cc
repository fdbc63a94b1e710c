#include "compiler/folding/fold_convolutions.h"

#include <algorithm>

#include "compiler/folding/library_call.h"
#include "compiler/folding/usage.h"

namespace stoker::compiler {
namespace {

// One operation between a convolution's result and a number for each channel.
struct ChannelStep {
  ScalarOp op;
  ValueId numbers = 0;  // broadcast to the result's shape

  bool scales() const { return op == scalar::kMultiply || op == scalar::kDivide; }
};

struct Fold {
  Convolution convolution;
  std::vector<ChannelStep> steps;
  ValueId end = 0;  // what they give, in the convolution's type
};

bool is_cast(const Value& value, DType target) {
  const auto* pointwise = value.as<primitive::Pointwise>();
  return pointwise && pointwise->op == scalar::kCast && value.dtype == target;
}

class Matcher {
 public:
  Matcher(const TensorGraph& graph, const Usage& usage) : graph_(graph), usage_(usage) {}

  // Every value on the way has the next as its only user, so none of them is missed afterwards.
  std::optional<Fold> match(const Convolution& convolution) const {
    if (!usage_.is_fixed(convolution.filter) ||
        (convolution.bias && !usage_.is_fixed(*convolution.bias))) {
      return std::nullopt;
    }
    const DType dtype = graph_[convolution.result].dtype;
    // Legal statistics can scale a filter out of float16's range, in either direction.
    if (dtype == DType::kFloat16) return std::nullopt;
    Fold fold{convolution, {}, convolution.result};
    if (!follow_cast(fold, compute_type(dtype))) return std::nullopt;
    while (follow_step(fold)) {
    }
    // A norm has both a scale and a shift.
    const size_t scales = std::ranges::count_if(fold.steps, &ChannelStep::scales);
    if (scales == 0 || scales == fold.steps.size() || !follow_cast(fold, dtype))
      return std::nullopt;
    return fold;
  }

 private:
  bool follow_cast(Fold& fold, DType target) const {
    if (graph_[fold.end].dtype == target) return true;
    const std::optional<ValueId> user = usage_.only_user(fold.end);
    if (!user || !is_cast(graph_[*user], target)) return false;
    fold.end = *user;
    return true;
  }

  bool follow_step(Fold& fold) const {
    const std::optional<ValueId> user = usage_.only_user(fold.end);
    const auto* pointwise = user ? graph_[*user].as<primitive::Pointwise>() : nullptr;
    if (!pointwise) return false;
    const ScalarOp& op = pointwise->op;
    const std::vector<ValueId>& operands = graph_[*user].operands;
    const bool comes_first = operands[0] == fold.end;
    if (op != scalar::kAdd && op != scalar::kMultiply &&
        !(comes_first && (op == scalar::kSubtract || op == scalar::kDivide))) {
      return false;
    }
    const ValueId numbers = operands[comes_first ? 1 : 0];
    if (numbers == fold.end || !is_fixed_by_channel(numbers)) return false;
    fold.steps.push_back({op, numbers});
    fold.end = *user;
    return true;
  }

  bool is_fixed_by_channel(ValueId id) const {
    const Value& value = graph_[id];
    if (value.as<primitive::Literal>()) return true;
    const primitive::Reindex* view = value.as_view();
    if (!view) return usage_.is_fixed(id) && artifact::product(value.shape) == value.shape[1];
    const auto is_other = [](SymbolId symbol) { return Expr::symbol(symbol) != axis(1); };
    return usage_.is_fixed(value.operands[0]) &&
           std::ranges::none_of(view->index, [&](const Expr& x) { return x.any_symbol(is_other); });
  }

  const TensorGraph& graph_;
  const Usage& usage_;
};

// Folds with the same recipe make the same new filter.
std::vector<ValueId> recipe_of(const Fold& fold, const TensorGraph& graph) {
  std::vector<ValueId> recipe{fold.convolution.filter};
  for (const ChannelStep& step : fold.steps) {
    const Value& numbers = graph[step.numbers];
    if (step.scales()) recipe.push_back(numbers.as_view() ? numbers.operands[0] : step.numbers);
  }
  return recipe;
}

bool is_read_by_kernels_alone(ValueId id, const Usage& usage) {
  return !usage.is_handed_out(id, [](const artifact::Step&) { return true; });
}

// By their ends. One without steps only moves the bias.
std::map<ValueId, Fold> find_folds(const TensorGraph& graph, const Usage& usage) {
  std::vector<std::pair<Convolution, std::optional<Fold>>> found;
  std::map<std::vector<ValueId>, std::set<ValueId>> calls_by_recipe;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Convolution> convolution = Convolution::giving(graph, id);
    if (!convolution || !usage.live()[id] || !graph[id].shape[1].as_constant()) continue;
    const auto& fold =
        found.emplace_back(*convolution, Matcher(graph, usage).match(*convolution)).second;
    if (fold) calls_by_recipe[recipe_of(*fold, graph)].insert(convolution->external);
  }
  std::map<ValueId, Fold> folds;
  for (const auto& [convolution, fold] : found) {
    if (fold &&
        usage.can_be_replaced(convolution.filter, calls_by_recipe[recipe_of(*fold, graph)])) {
      folds.emplace(fold->end, *fold);
    } else if (convolution.bias && is_read_by_kernels_alone(convolution.result, usage)) {
      folds.emplace(convolution.result, Fold{convolution, {}, convolution.result});
    }
  }
  return folds;
}

// A weight that autocast has narrowed is taken from before that, so that it is rounded once.
Tensor unrounded(const Tensor& weight) {
  if (is_half(weight.dtype()) && is_cast(weight.value(), weight.dtype())) {
    return {weight.graph(), weight.value().operands[0]};
  }
  return weight.widened();
}

Tensor scaled_filter(const Tensor& filter, const Tensor& scale, bool transposed) {
  Expr channel = axis(0);
  if (transposed) {  // its shape is [inputs, outputs of one group, ...]
    const Expr groups = floor_div(scale.size(0), filter.size(1));
    channel = floor_div(axis(0), floor_div(filter.size(0), groups)) * filter.size(1) + axis(1);
  }
  return (unrounded(filter) * scale.view({filter.shape(), {channel}})).to(filter.dtype());
}

Tensor apply_fold(const Fold& fold, const Value& result, bool bias_in_call, Rewriter& rewriter) {
  const Convolution& convolution = fold.convolution;
  IndexMap by_channel{{result.shape[1]}, Shape(result.shape.size(), 0)};
  by_channel.index[1] = axis(0);
  const auto literal = [&](double number) {
    return real_literal(rewriter.graph(), number, compute_type(result.dtype))
        .expand(by_channel.shape);
  };

  Tensor filter = rewriter[convolution.filter];
  Tensor shift = convolution.bias ? rewriter[*convolution.bias].widened() : literal(0);
  if (!fold.steps.empty()) {
    if (convolution.bias) shift = unrounded(rewriter[*convolution.bias]);
    Tensor scale = literal(1);
    for (const ChannelStep& step : fold.steps) {
      const Tensor numbers = rewriter[step.numbers].view(by_channel);
      shift = apply(step.op, {shift, numbers});
      if (step.scales()) scale = apply(step.op, {scale, numbers});
    }
    filter = scaled_filter(filter, scale, convolution.transposed);
  }

  std::map<std::string, CallOperand> tensors{{"input", {rewriter[convolution.input]}},
                                             {"weight", {filter}}};
  if (bias_in_call) tensors.emplace("bias", CallOperand{shift.to(result.dtype)});
  const Tensor sums = add_library_call(*convolution.call, tensors, result.shape,
                                       artifact::contiguous_strides(result.shape));
  if (bias_in_call) return sums;
  return (sums.widened() + shift.view({result.shape, {axis(1)}})).to(result.dtype);
}

}  // namespace

Computation fold_convolutions(Computation computation) {
  const TensorGraph& graph = computation.graph;
  const Usage usage(computation);
  const std::map<ValueId, Fold> folds = find_folds(graph, usage);
  if (folds.empty()) return computation;
  const auto rule = [&](ValueId id, Rewriter& rewriter) -> std::optional<Tensor> {
    const auto fold = folds.find(id);
    if (fold == folds.end()) return std::nullopt;
    return apply_fold(fold->second, graph[fold->second.convolution.result],
                      !is_read_by_kernels_alone(id, usage), rewriter);
  };
  return Rewriter::run(computation, computation.outcome, usage.live(), rule);
}

}  // namespace stoker::compiler
