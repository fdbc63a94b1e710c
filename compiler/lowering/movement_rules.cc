// Operators that copy elements to other places, by a rule that depends on sizes alone.
#include "compiler/lowering/rule.h"
#include "compiler/lowering/slicing.h"

namespace stoker::compiler {
namespace {

// A part of lower rank than the result gets axes of size 1, at `added_dim`.
Tensor join(Operation& op, int dim, int added_dim = 0) {
  const artifact::TensorType result = op.result();
  const int rank = static_cast<int>(result.shape.size());
  Tensors parts;
  for (Tensor part : op.tensors(0)) {
    if (artifact::product(part.shape()) == 0) continue;  // it may have any rank
    decline_unless(dim < rank && added_dim <= part.rank() && part.rank() <= rank);
    if (part.rank() < rank) {
      Shape shape = part.shape();
      shape.insert(shape.begin() + added_dim, rank - part.rank(), 1);
      part = part.reshape(shape);
    }
    parts.push_back(part.to(result.dtype));
  }
  if (parts.empty()) return real_literal(op.graph(), 0, result.dtype).expand(result.shape);
  return concatenate(parts, dim);
}

int dim_of_result(Operation& op) {
  return wrap_dim(op.integer_or("dim", 0), static_cast<int>(op.result().shape.size()));
}

Expr absolute(const Expr& x) { return max(x, -x); }

Tensor pad(Operation& op, const std::string& mode) {
  const Tensor x = op.input();
  const Shape amounts = op.sizes(1);
  decline_unless(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank());
  IndexMap map = identity_map(x.shape());
  Expr inside = 1;
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    const int dim = x.rank() - 1 - static_cast<int>(pair);
    const Expr& size = x.size(dim);
    const Expr& before = amounts[2 * pair];
    const Expr& after = amounts[2 * pair + 1];
    const Expr source = axis(dim) - before;
    map.shape[dim] = size + before + after;
    map.index[dim] = source;
    op.graph().require(less_equal(0, map.shape[dim]));
    if (mode == "constant") {
      inside = both(inside, both(less_equal(0, source), less(source, size)));
      continue;
    }
    decline_unless(size != 0);
    op.graph().require(less(0, size));
    if (mode == "reflect") {
      op.graph().require(less(max(before, after), size));
      map.index[dim] = size - 1 - absolute(size - 1 - absolute(source));
    } else if (mode == "replicate") {
      map.index[dim] = min(max(source, 0), size - 1);
    } else {
      decline_unless(mode == "circular" && op.simplified(less_equal(0, min(before, after))) == 1);
      map.index[dim] = mod(source, size);
    }
  }
  const Tensor moved = x.view(map);
  return choose(inside, moved, op.operand_or("value", x.dtype(), 0).expand(moved.shape()));
}

auto padding(const char* mode) {
  return [=](Operation& op) { return pad(op, mode); };
}

Tensor roll(Operation& op) {
  const Shape shifts = op.sizes("shifts");
  std::vector<int64_t> dims = op.integers("dims");
  Tensor x = op.input();
  if (dims.empty()) {
    x = x.reshape({artifact::product(x.shape())});
    dims = {0};
  }
  decline_unless(dims.size() == shifts.size());
  for (size_t i = 0; i < dims.size() && artifact::product(x.shape()) != 0; ++i) {
    const int dim = wrap_dim(dims[i], x.rank());
    IndexMap map = identity_map(x.shape());
    map.index[dim] = mod(axis(dim) - shifts[i], x.size(dim));
    x = x.view(map);
  }
  return x.reshape(op.input().shape());
}

Tensor flip(Operation& op) {
  const Tensor x = op.input();
  IndexMap map = identity_map(x.shape());
  for (const int64_t given : op.integers("dims")) {
    const int dim = wrap_dim(given, x.rank());
    map.index[dim] = x.size(dim) - 1 - axis(dim);
  }
  return x.view(map);
}

Tensor repeat(Operation& op) {
  op.ignore({1});  // the recorded shape gives the counts
  const Tensor x = op.input();
  IndexMap map{op.result().shape, {}};
  decline_unless(std::ssize(map.shape) >= x.rank());
  for (int n = 0; n < x.rank(); ++n) {
    const Expr position = axis(map.shape.size() - x.rank() + n);
    map.index.push_back(x.size(n) == 0 ? 0 : mod(position, x.size(n)));
  }
  return x.view(map);
}

Tensor repeat_interleave(Operation& op) {
  op.ignore({"output_size"});
  const Tensor x =
      op.has("dim") ? op.input() : op.input().reshape({artifact::product(op.input().shape())});
  const int dim = wrap_dim(op.integer_or("dim", 0), x.rank());
  const Expr count = op.size("repeats");
  decline_unless(count != 0);
  IndexMap map = identity_map(x.shape());
  map.shape[dim] = x.size(dim) * count;
  map.index[dim] = floor_div(axis(dim), count);
  return x.view(map);
}

auto triangle(bool upper) {
  return [=](Operation& op) {
    const Tensor x = op.input();
    decline_unless(x.rank() >= 2);
    const Expr diagonal = axis(x.rank() - 1) - axis(x.rank() - 2);
    const Expr limit = op.has("diagonal") ? op.size("diagonal") : 0;
    return choose(upper ? less_equal(limit, diagonal) : less_equal(diagonal, limit), x,
                  integer_literal(op.graph(), 0, x.dtype()).expand(x.shape()));
  };
}

auto pixel_shuffle(bool to_space) {
  return [=](Operation& op) {
    const Tensor x = op.input();
    const int64_t factor = op.integer(1);
    decline_unless(x.rank() >= 3 && factor > 0);
    const int channel_dim = x.rank() - 3;
    const Expr c = axis(channel_dim);
    const Expr h = axis(channel_dim + 1);
    const Expr w = axis(channel_dim + 2);
    IndexMap map = identity_map(op.result().shape);
    decline_unless(std::ssize(map.shape) == x.rank());
    map.index.resize(channel_dim);
    if (to_space) {
      map.index.insert(map.index.end(), {(c * factor + mod(h, factor)) * factor + mod(w, factor),
                                         floor_div(h, factor), floor_div(w, factor)});
    } else {
      map.index.insert(map.index.end(), {floor_div(c, Expr(factor) * factor),
                                         h * factor + mod(floor_div(c, factor), factor),
                                         w * factor + mod(c, factor)});
    }
    return x.view(map);
  };
}

Tensor channel_shuffle(Operation& op) {
  const Tensor x = op.input();
  const int64_t groups = op.integer("groups");
  decline_unless(x.rank() > 2 && groups > 0);
  IndexMap map = identity_map(x.shape());
  map.index[1] = mod(axis(1), groups) * floor_div(x.size(1), groups) + floor_div(axis(1), groups);
  return x.view(map);
}

auto writing(IndexMap (*view)(Operation&)) {
  return [=](Operation& op) { return scatter(op.input(), view(op), op.tensor("src")); };
}

}  // namespace

Rules movement_rules() {
  return {
      {{"cat", "concat", "concatenate"}, [](Operation& op) { return join(op, dim_of_result(op)); }},
      {{"stack"}, [](Operation& op) { return join(op, dim_of_result(op), dim_of_result(op)); }},
      {{"hstack"}, [](Operation& op) { return join(op, op.tensors(0).at(0).rank() > 1 ? 1 : 0); }},
      {{"vstack", "row_stack"}, [](Operation& op) { return join(op, 0); }},
      {{"pad"}, [](Operation& op) { return pad(op, op.text_or("mode", "constant")); }},
      {{"constant_pad_nd"}, padding("constant")},
      {{"reflection_pad1d", "reflection_pad2d", "reflection_pad3d"}, padding("reflect")},
      {{"replication_pad1d", "replication_pad2d", "replication_pad3d"}, padding("replicate")},
      {{"roll"}, roll},
      {{"flip"}, flip},
      {{"repeat", "tile"}, repeat},
      {{"repeat_interleave.self_int"}, repeat_interleave},
      {{"triu"}, triangle(true)},
      {{"tril"}, triangle(false)},
      {{"pixel_shuffle"}, pixel_shuffle(true)},
      {{"pixel_unshuffle"}, pixel_shuffle(false)},
      {{"channel_shuffle"}, channel_shuffle},
      {{"slice_scatter"}, writing(slice_view)},
      {{"select_scatter"}, writing(select_view)},
  };
}

}  // namespace stoker::compiler
