#include "compiler/capture/tracer/size_rules.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "artifact/error.h"
#include "compiler/capture/operator_effects.h"

namespace stoker::compiler {
namespace {

using artifact::Argument;
using artifact::Expr;
using artifact::Shape;
using artifact::TensorRef;

struct NoRule {};

void need(bool condition) {
  if (!condition) throw NoRule{};
}

bool is_fixed(std::span<const Expr> sizes) {
  return std::ranges::all_of(sizes,
                             [](const Expr& size) { return size.as_constant().has_value(); });
}

// One result of a call.
struct Site {
  const SizeQuestion& question;
  const Shape& actual;
  SizeLedger& ledger;

  const Argument* find(std::string_view name) const {
    const auto& arguments = question.call.arguments;
    const auto found = std::ranges::find(arguments, name, &artifact::NamedArgument::name);
    return found == arguments.end() || found->value.is_none() ? nullptr : &found->value;
  }
  Shape shape_of(const Argument& argument) const {
    need(argument.as<TensorRef>() != nullptr);
    return question.graph.buffers[argument.as<TensorRef>()->buffer].type.shape;
  }
  Shape operand(size_t position) const {
    return shape_of(question.call.arguments.at(position).value);
  }
  Shape sizes(std::string_view name) const {
    Shape values;
    if (!find(name)) return values;
    const auto* list = find(name)->as<Argument::List>();
    for (const Argument& item : list ? *list : Argument::List{*find(name)}) {
      need(item.as<Expr>() != nullptr);
      values.push_back(*item.as<Expr>());
    }
    return values;
  }
  Expr size(std::string_view name, const Expr& fallback) const {
    return find(name) ? sizes(name).at(0) : fallback;
  }
  static int64_t axis(const Expr& dim, size_t rank) {
    need(dim.as_constant() && rank > 0);
    return dim.constant_term() + (dim.constant_term() < 0 ? static_cast<int64_t>(rank) : 0);
  }
  int64_t axis(std::string_view name, size_t rank, int64_t fallback = 0) const {
    return axis(size(name, fallback), rank);
  }

  Shape broadcast(Shape a, Shape b) const {
    if (a.size() < b.size()) std::swap(a, b);
    for (size_t i = 0; i < b.size(); ++i) {
      Expr& kept = a[a.size() - b.size() + i];
      Expr other = b[i];
      const bool agree = ledger.value_of(kept) == ledger.value_of(other);
      if (kept == 1 || (!agree && ledger.value_of(kept) == 1)) std::swap(kept, other);
      if (other != 1) ledger.tie(other, agree ? kept : Expr(1));
    }
    return a;
  }
  void tie(const Shape& a, const Shape& b) const {
    need(a.size() == b.size());
    for (size_t i = 0; i < a.size(); ++i) ledger.tie(a[i], b[i]);
  }
  // Works out the size that is given as -1.
  Shape completed(Shape sizes, const Expr& count) const {
    const auto open = std::ranges::find(sizes, Expr(-1));
    if (open != sizes.end()) {
      const Expr rest = -product(sizes);
      *open = divide_exactly(count, rest).value_or(floor_div(count, rest));
    }
    ledger.tie(product(sizes), count);
    return sizes;
  }
};

Shape pointwise(const Site& site) {
  Shape shape;
  for (const artifact::NamedArgument& named : site.question.call.arguments) {
    if (named.value.as<TensorRef>()) shape = site.broadcast(shape, site.shape_of(named.value));
  }
  return shape;
}

Shape same(const Site& site) { return site.operand(0); }

Shape given(const Site& site) { return site.sizes("size"); }

Shape range(const Site& site) {
  need(site.size("step", 1) == 1);
  return {site.size("end", 0) - site.size("start", 0)};
}

Shape reduced(const Site& site) {
  if (site.find("other")) return pointwise(site);
  const Shape input = site.operand(0);
  std::set<int64_t> axes;
  for (const Expr& dim : site.sizes("dim")) axes.insert(Site::axis(dim, input.size()));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    if (!axes.empty() && !axes.contains(axis)) {
      shape.push_back(input[axis]);
    } else if (site.actual.size() == input.size()) {
      shape.emplace_back(1);
    }
  }
  return shape;
}

Shape reshaped(const Site& site) {
  need(site.find("shape") || site.find("size"));
  return site.completed(site.sizes(site.find("shape") ? "shape" : "size"),
                        product(site.operand(0)));
}

Shape flattened(const Site& site) {
  Shape shape = site.operand(0);
  const auto first = shape.begin() + site.axis("start_dim", shape.size());
  const auto end = shape.begin() + site.axis("end_dim", shape.size(), -1) + 1;
  *first = artifact::product({first, end});
  shape.erase(first + 1, end);
  return shape;
}

Shape unflattened(const Site& site) {
  Shape shape = site.operand(0);
  const auto at = shape.begin() + site.axis("dim", shape.size());
  const Shape parts = site.completed(site.sizes("sizes"), *at);
  shape.insert(shape.erase(at), parts.begin(), parts.end());
  return shape;
}

Shape transposed(const Site& site) {
  Shape shape = site.operand(0);
  std::swap(shape[site.axis("dim0", shape.size())], shape[site.axis("dim1", shape.size(), -1)]);
  return shape;
}

Shape permuted(const Site& site) {
  const Shape input = site.operand(0);
  Shape shape;
  for (const Expr& dim : site.sizes("dims")) shape.push_back(input[Site::axis(dim, input.size())]);
  return shape;
}

Shape unsqueezed(const Site& site) {
  Shape shape = site.operand(0);
  shape.insert(shape.begin() + site.axis("dim", shape.size() + 1), 1);
  return shape;
}

Shape squeezed(const Site& site) {
  const Shape input = site.operand(0);
  std::set<int64_t> axes;
  for (const Expr& dim : site.sizes("dim")) axes.insert(Site::axis(dim, input.size()));
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    if ((!site.find("dim") || axes.contains(axis)) && site.ledger.value_of(input[axis]) == 1) {
      site.ledger.tie(input[axis], 1);
    } else {
      shape.push_back(input[axis]);
    }
  }
  return shape;
}

Shape expanded(const Site& site) {
  const Shape input = site.operand(0);
  Shape shape = site.find("other") ? site.operand(1) : site.sizes("size");
  for (size_t i = 0; i < input.size(); ++i) {
    Expr& size = shape[shape.size() - input.size() + i];
    if (size == -1) size = input[i];
  }
  site.tie(site.broadcast(shape, input), shape);
  return shape;
}

Shape selected(const Site& site) {
  Shape shape = site.operand(0);
  const auto at = shape.begin() + site.axis("dim", shape.size());
  const Expr index = site.size("index", 0);
  site.ledger.decide(both(less(index, *at), less_equal(-*at, index)));
  shape.erase(at);
  return shape;
}

Shape sliced(const Site& site) {
  need(site.size("step", 1) == 1);
  Shape shape = site.operand(0);
  Expr& size = shape[site.axis("dim", shape.size())];
  const auto clamped = [&](Expr index) -> Expr {
    if (index.as_constant() > INT64_MAX / 2) return size;
    if (site.ledger.decide(less(index, 0))) index = index + size;
    if (site.ledger.decide(less(index, 0))) return 0;
    return site.ledger.decide(less(size, index)) ? size : index;
  };
  const Expr start = clamped(site.size("start", 0));
  Expr length = clamped(site.size("end", size)) - start;
  if (site.find("length")) {
    site.ledger.decide(less_equal(site.size("length", 0), length));
    length = site.size("length", 0);
  }
  if (site.ledger.decide(less(length, 0))) length = 0;
  site.ledger.decide(equal(length, size));  // the whole of a contiguous tensor is contiguous
  size = length;
  return shape;
}

// Along an axis of fixed size, the pieces are always the same.
Shape piece(const Site& site) {
  Shape shape = site.operand(0);
  const int64_t axis = site.axis("dim", shape.size());
  need(shape[axis].as_constant() && is_fixed(site.sizes("split_size")) &&
       is_fixed(site.sizes("split_sizes")));
  if (site.actual.size() < shape.size()) {
    shape.erase(shape.begin() + axis);
  } else {
    shape[axis] = site.actual[axis];
  }
  return shape;
}

Shape joined(const Site& site) {
  const bool stacks = aten_name(site.question.call.op) == "stack";
  const int64_t axis = site.axis("dim", site.actual.size());
  std::optional<Shape> shape;
  Expr length;
  for (const Argument& item : *site.find("tensors")->as<Argument::List>()) {
    Shape part = site.shape_of(item);
    if (stacks) part.insert(part.begin() + axis, 1);
    need(part.size() == site.actual.size());
    length = length + std::exchange(part[axis], 0);
    site.tie(shape.value_or(part), part);
    if (!shape) shape = part;
  }
  (*shape)[axis] = length;
  return *shape;
}

Shape linear(const Site& site) {
  Shape shape = site.operand(0);
  const Shape weight = site.operand(1);
  need(weight.size() == 2 && is_fixed(weight) && (!site.find("bias") || is_fixed(site.operand(2))));
  site.ledger.tie(shape.back(), weight[1]);
  shape.back() = weight[0];
  return shape;
}

Shape multiplied(const Site& site, const Shape& a, const Shape& b) {
  need(a.size() >= 2 && b.size() >= 2);
  site.ledger.tie(a.back(), b.end()[-2]);
  Shape shape = site.broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a.end()[-2], b.back()});
  return shape;
}

Shape matmul(const Site& site) { return multiplied(site, site.operand(0), site.operand(1)); }

Shape added_product(const Site& site) {
  Shape shape = multiplied(site, site.operand(1), site.operand(2));
  site.tie(site.broadcast(shape, site.operand(0)), shape);
  return shape;
}

Shape attention(const Site& site) {
  Shape keys = site.operand(1);
  std::swap(keys.back(), keys.end()[-2]);
  need(!site.find("enable_gqa"));
  const Shape scores = multiplied(site, site.operand(0), keys);
  if (site.find("attn_mask")) site.tie(site.broadcast(scores, site.operand(3)), scores);
  return multiplied(site, scores, site.operand(2));
}

Shape embedded(const Site& site) {
  Shape shape = site.operand(1);
  shape.push_back(site.operand(0).at(1));
  return shape;
}

// For images of a fixed size, where only the batch varies.
template <size_t kRank>
Shape batched(const Site& site) {
  const Shape input = site.operand(0);
  need(input.size() == kRank && is_fixed(std::span(input).subspan(1)));
  for (artifact::NamedArgument named : std::span(site.question.call.arguments).subspan(1)) {
    if (named.value.as<TensorRef>()) need(is_fixed(site.shape_of(named.value)));
    for_each_expr(named.value, [](Expr& size) { need(size.as_constant().has_value()); });
  }
  Shape shape = site.actual;
  shape.at(0) = input[0];
  return shape;
}

using Rule = Shape (*)(const Site&);

// clang-format off
const std::pair<Rule, std::set<std::string_view>> kRules[] = {
    {pointwise, {"__and__", "__or__", "copy", "gelu", "hardsigmoid", "hardswish", "hardtanh",
                 "leaky_relu", "masked_fill", "relu6", "softplus", "where"}},
    {same, {"alias", "batch_norm", "contiguous", "cumsum", "detach", "dropout", "empty_like",
            "fill", "flip", "full_like", "group_norm", "layer_norm", "log_softmax", "ones_like",
            "rand_like", "randn_like", "rms_norm", "roll", "softmax", "to", "tril", "triu",
            "type_as", "zero", "zeros_like"}},
    {given, {"empty", "full", "new_empty", "new_full", "new_ones", "new_zeros", "ones", "rand",
             "randn", "scalar_tensor", "zeros"}},
    {range, {"arange"}},
    {reduced, {"all", "amax", "amin", "any", "argmax", "argmin", "linalg_vector_norm", "logsumexp",
               "max", "mean", "min", "norm", "prod", "std", "sum", "var"}},
    {reshaped, {"reshape", "view"}},
    {flattened, {"flatten"}},
    {unflattened, {"unflatten"}},
    {transposed, {"t", "transpose"}},
    {permuted, {"permute"}},
    {unsqueezed, {"unsqueeze"}},
    {squeezed, {"squeeze"}},
    {expanded, {"expand", "expand_as"}},
    {selected, {"select"}},
    {sliced, {"narrow", "slice"}},
    {piece, {"chunk", "split", "split_with_sizes", "unbind"}},
    {joined, {"cat", "stack"}},
    {linear, {"linear"}},
    {matmul, {"bmm", "matmul", "mm"}},
    {added_product, {"addmm", "baddbmm"}},
    {attention, {"scaled_dot_product_attention"}},
    {embedded, {"embedding"}},
    {batched<3>, {"avg_pool1d", "conv1d", "max_pool1d"}},
    {batched<4>, {"adaptive_avg_pool2d", "avg_pool2d", "conv2d", "conv_transpose2d", "max_pool2d"}},
};
// clang-format on

Rule rule_for(const SizeQuestion& question) {
  std::string name(aten_name(question.call.op));
  if (std::string plain = out_of_place_name(name); !plain.empty()) name = std::move(plain);
  for (const auto& [rule, names] : kRules) {
    if (names.contains(name)) return rule;
  }
  need(question.is_pointwise && !name.empty());
  return pointwise;
}

}  // namespace

std::optional<std::vector<Shape>> infer_sizes(const SizeQuestion& question, SizeLedger& ledger) {
  try {
    const Rule rule = rule_for(question);
    const auto& arguments = question.call.arguments;
    need(!question.results.empty() && std::none_of(arguments.begin() + 1, arguments.end(),
                                                   [](const auto& one) { return one.written; }));
    std::vector<Shape> shapes;
    for (const Shape& actual : question.results) {
      const Site site{question, actual, ledger};
      const Shape& shape = shapes.emplace_back(rule(site));
      need(std::ranges::equal(shape, actual, [&](const Expr& size, const Expr& value) {
        return ledger.value_of(size) == value.constant_term();
      }));
      if (arguments.front().written) site.tie(shape, site.operand(0));
    }
    return shapes;
  } catch (const NoRule&) {
    return std::nullopt;
  } catch (const Error&) {  // a division by a size of 0
    return std::nullopt;
  }
}

}  // namespace stoker::compiler
