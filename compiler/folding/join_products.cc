#include "compiler/folding/join_products.h"

#include <algorithm>
#include <array>

#include "compiler/folding/library_call.h"
#include "compiler/folding/usage.h"

namespace stoker::compiler {
namespace {

// All of a joined result lives until its last slice is read. Without a limit, the keys and values
// of a decoder's every cross-attention would.
constexpr size_t kMaxJoined = 8;
// Attention, cuBLAS and our vector kernels all want rows that start at a multiple of this.
constexpr int kRowAlignment = 16;

// An operator's names for `input @ weight + bias`.
struct Form {
  std::string_view op;
  const char* input;
  const char* weight;
  const char* bias;
  bool has_row_per_output;
};
constexpr Form kForms[] = {
    {"aten.linear.default", "input", "weight", "bias", true},
    {"aten.addmm.default", "mat1", "mat2", "self", false},
    {"aten.mm.default", "self", "mat2", "", false},
    {"aten.matmul.default", "self", "other", "", false},
    {"aten.linalg_matmul.default", "self", "other", "", false},
};

struct Product {
  LibraryCall call;
  ValueId input = 0;
  ValueId weight = 0;
  std::optional<ValueId> bias;
  bool has_row_per_output = false;
  Shape rows;  // the result's shape, but for its last axis
  Expr width;
};
using Products = std::vector<Product>;

std::optional<Product> product_giving(const TensorGraph& graph, ValueId result) {
  const std::optional<LibraryCall> call = LibraryCall::giving(graph, result);
  if (!call) return std::nullopt;
  const Form* form = std::ranges::find(kForms, call->call->op, &Form::op);
  if (form == std::end(kForms)) return std::nullopt;
  for (const artifact::NamedArgument& argument : call->call->arguments) {
    // Such as addmm's `alpha`.
    if (!call->operand(argument.name) && !argument.value.is_none()) return std::nullopt;
  }
  const std::optional<ValueId> input = call->operand(form->input);
  const std::optional<ValueId> weight = call->operand(form->weight);
  const std::optional<ValueId> bias = call->operand(form->bias);
  Shape rows = graph[result].shape;
  if (!input || !weight || graph[*weight].shape.size() != 2 || rows.empty()) return std::nullopt;
  const Expr width = rows.back();
  rows.pop_back();
  if (bias && graph[*bias].shape != Shape{width}) return std::nullopt;
  return Product{*call, *input, *weight, bias, form->has_row_per_output, rows, width};
}

bool can_be_joined(const Product& product, const TensorGraph& graph, const Usage& usage) {
  const ValueId result = product.call.result;
  // These would need the slice copied out, which costs the launch that joining saves.
  const auto needs_contiguous = [](const artifact::Step& step) {
    return !is_library_step(step) || is_convolution_step(step);
  };
  return !usage.is_fixed(product.input) && usage.is_fixed(product.weight) &&
         (!product.bias || usage.is_fixed(*product.bias)) &&
         divide_exactly(product.width * size_of(graph[result].dtype), kRowAlignment) &&
         !usage.is_handed_out(result, needs_contiguous);
}

std::vector<ValueId> weights_of(const Products& products) {
  std::vector<ValueId> weights;
  for (const Product& product : products) weights.push_back(product.weight);
  return weights;
}

std::vector<Products> find_groups(const TensorGraph& graph, const Usage& usage) {
  std::vector<Products> groups;
  std::map<std::pair<ValueId, Shape>, size_t> open;  // by input and rows
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Product> product = product_giving(graph, id);
    if (!product || !usage.live()[id] || !can_be_joined(*product, graph, usage)) continue;
    const auto [entry, is_new] = open.try_emplace({product->input, product->rows});
    if (is_new || groups[entry->second].size() == kMaxJoined) {
      entry->second = groups.size();
      groups.emplace_back();
    }
    groups[entry->second].push_back(*product);
  }

  // A layer that runs several times joins the same weights each time, and those are then one value.
  std::map<std::vector<ValueId>, std::set<ValueId>> calls_by_weights;
  for (const Products& group : groups) {
    std::set<ValueId>& calls = calls_by_weights[weights_of(group)];
    for (const Product& product : group) calls.insert(product.call.external);
  }
  for (Products& group : groups) {
    const std::vector<ValueId> weights = weights_of(group);
    std::erase_if(group, [&](const Product& product) {
      return std::ranges::count(weights, product.weight) > 1 ||
             !usage.can_be_replaced(product.weight, calls_by_weights[weights]);
    });
  }
  std::erase_if(groups, [](const Products& group) { return group.size() < 2; });
  return groups;
}

Tensor add_joined_product(const Products& group, Rewriter& rewriter) {
  const Tensor input = rewriter[group.front().input];
  Tensors weights;
  Tensors biases;
  for (const Product& product : group) {
    const Tensor weight = rewriter[product.weight];
    weights.push_back(product.has_row_per_output ? weight : weight.permute(std::array{1, 0}));
    // Adding -0 changes nothing, not even the sign of a zero.
    biases.push_back(
        product.bias ? rewriter[*product.bias]
                     : real_literal(input.graph(), -0.0, input.dtype()).expand({product.width}));
  }
  const Tensor weight = concatenate(weights, 0);
  std::map<std::string, CallOperand> tensors{{"input", {input}}, {"weight", {weight}}};
  if (std::ranges::any_of(group, [](const Product& product) { return product.bias.has_value(); })) {
    tensors.emplace("bias", CallOperand{concatenate(biases, 0)});
  }
  Shape shape = group.front().rows;
  shape.push_back(weight.size(0));
  return add_library_call({.op = "aten.linear.default",
                           .arguments = {{.name = "input"}, {.name = "weight"}},
                           .node = group.front().call.call->node},
                          tensors, shape, artifact::contiguous_strides(shape));
}

}  // namespace

Computation join_products(Computation computation) {
  const Usage usage(computation);
  const std::vector<Products> groups = find_groups(computation.graph, usage);
  if (groups.empty()) return computation;

  struct Slice {
    size_t group;
    Expr start;
    Expr width;
  };
  std::map<ValueId, Slice> slices;
  for (size_t group = 0; group < groups.size(); ++group) {
    Expr start;
    for (const Product& product : groups[group]) {
      slices[product.call.result] = {group, start, product.width};
      start = start + product.width;
    }
  }
  std::vector<std::optional<Tensor>> joined(groups.size());
  const auto rule = [&](ValueId id, Rewriter& rewriter) -> std::optional<Tensor> {
    if (!slices.contains(id)) return std::nullopt;
    const auto& [group, start, width] = slices.at(id);
    std::optional<Tensor>& whole = joined[group];
    if (!whole) whole = add_joined_product(groups[group], rewriter);
    return whole->slice(whole->rank() - 1, start, width);
  };
  return Rewriter::run(computation, computation.outcome, usage.live(), rule);
}

}  // namespace stoker::compiler
