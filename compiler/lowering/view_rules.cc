#include <algorithm>
#include <numeric>

#include "compiler/lowering/rule.h"
#include "compiler/lowering/slicing.h"

namespace stoker::compiler {
namespace {

int dim_of(Operation& op, Operation::Key key, int64_t fallback = 0) {
  return wrap_dim(op.integer_or(key, fallback), op.input().rank());
}

Expr from_either_end(Operation& op, const Expr& position, const Expr& size) {
  return op.simplified(position + less(position, 0) * size);
}

// Where a slice that is given this position starts or ends.
Expr slice_bound(Operation& op, const Expr& given, const Expr& size) {
  constexpr int64_t kBeyondAnySize = int64_t{1} << 62;  // x[a:] ends at INT64_MAX
  if (given.as_constant() > kBeyondAnySize) return size;
  if (given.as_constant().value_or(0) < -kBeyondAnySize) return 0;
  return op.simplified(min(max(from_either_end(op, given, size), 0), size));
}

IndexMap same(Operation& op) { return identity_map(op.input().shape()); }

// The operator's other arguments only say what the recorded shape does.
IndexMap reshaped(Operation& op) {
  op.ignore({"size", "sizes", "shape", "other", "dim", "start_dim", "end_dim"});
  const Shape& shape = op.input().shape();
  op.graph().require(equal(artifact::product(shape), artifact::product(op.result().shape)));
  return reshape_map(shape, op.result().shape);
}

// At a size of 1, strides that stood in the way of a view may not.
Expr has_no_dynamic_one(Operation& op) {
  Expr none = 1;
  for (const Expr& size : op.input().shape()) {
    if (!size.as_constant()) none = both(none, negation(equal(size, 1)));
  }
  return none;
}

// Whether the result merges two axes of which the outer does not step over exactly the inner.
// Where no dynamic size is 1, that is when `reshape` must copy.
Expr merges_across_a_gap(Operation& op) {
  const Shape shape = op.input().shape();
  const Shape strides = op.input_strides();
  Expr found = 0;
  std::optional<size_t> outer;
  for (size_t inner = 0; inner < shape.size(); ++inner) {
    if (shape[inner] == 1) continue;
    if (outer) {
      const Expr before = artifact::product(std::span(shape).first(inner));
      Expr harmless = equal(strides.at(*outer), strides.at(inner) * shape[inner]);
      Expr count = 1;
      for (const Expr& size : op.result().shape) {
        count = count * size;
        harmless = either(harmless, equal(count, before));  // the result parts the axes here too
      }
      found = either(found, negation(harmless));
    }
    outer = inner;
  }
  return found;
}

// For an operator that export saw copy, and that at other sizes may return a view.
Lowered copy_if(Operation& op, const IndexMap& map, const Expr& condition) {
  Lowered copy = op.input().view(map);
  copy.apart_if =
      either(both(condition, has_no_dynamic_one(op)), equal(artifact::product(map.shape), 0));
  return copy;
}

Lowered reshape(Operation& op) {
  const IndexMap map = reshaped(op);
  const bool is_view = op.input_is_contiguous() == 1 || op.result_is_contiguous() != 1 ||
                       map.shape == op.input().shape();
  return is_view ? map : copy_if(op, map, merges_across_a_gap(op));
}

// Unlike `reshape`, it copies whatever is not contiguous.
Lowered ravel(Operation& op) {
  const IndexMap map = reshaped(op);
  const Expr contiguous = op.input_is_contiguous();
  return contiguous == 1 ? map : copy_if(op, map, negation(contiguous));
}

// Takes a tensor or a list of them.
std::vector<IndexMap> at_least(Operation& op) {
  if (!op.argument(0).as<artifact::Argument::List>()) return {reshaped(op)};
  std::vector<IndexMap> maps;
  for (const Tensor& x : op.tensors(0)) {
    maps.push_back(reshape_map(x.shape(), op.result(maps.size()).shape));
  }
  return maps;
}

Lowered convert(Operation& op) {
  op.ignore({"dtype", "other"});
  if (op.flag_or("copy", false) || op.input().dtype() != op.result().dtype) return op.input();
  if (op.keeps_strides()) return same(op);
  Lowered copy = op.input();
  copy.apart_if = has_no_dynamic_one(op);
  // A slice may turn out to be all of its source, and then `contiguous` has nothing to do.
  if (op.result_is_contiguous() == 1 && op.input_is_contiguous() != 1) {
    copy.apart_if = both(copy.apart_if, negation(op.input_is_contiguous()));
  }
  return copy;
}

IndexMap squeeze(Operation& op) {
  const Tensor x = op.input();
  const bool every_dim = !op.has("dim");
  std::vector<bool> named(x.rank(), every_dim);
  if (x.rank() > 0) {
    for (const int64_t dim : op.integers("dim")) named[wrap_dim(dim, x.rank())] = true;
  }
  // Export kept the dynamic dimensions, where eager would drop one of size 1.
  int dropped = 0;
  for (int n = 0; n < x.rank(); ++n) dropped += named[n] && x.size(n) == 1;
  if (x.rank() - dropped == static_cast<int>(op.result().shape.size())) {
    for (int n = 0; n < x.rank(); ++n) {
      if (named[n] && x.size(n) != 1) op.graph().require(negation(equal(x.size(n), 1)));
    }
  }
  return reshaped(op);
}

IndexMap permuted(Operation& op, const std::vector<int>& order) {
  std::vector<int> sorted = order;
  std::ranges::sort(sorted);
  decline_unless(std::ssize(order) == op.input().rank() &&
                 std::ranges::adjacent_find(sorted) == sorted.end());
  return permute_map(op.input().shape(), order);
}

std::vector<int> dims_of(Operation& op, Operation::Key key) {
  std::vector<int> dims;
  for (const int64_t dim : op.integers(key)) dims.push_back(wrap_dim(dim, op.input().rank()));
  return dims;
}

std::vector<int> all_dims(Operation& op) {
  std::vector<int> dims(op.input().rank());
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

IndexMap swapped(Operation& op, int64_t a, int64_t b) {
  std::vector<int> order = all_dims(op);
  const int rank = op.input().rank();
  if (rank > 1) std::swap(order[wrap_dim(a, rank)], order[wrap_dim(b, rank)]);
  return permuted(op, order);
}

IndexMap reversed(Operation& op) {
  std::vector<int> order = all_dims(op);
  std::ranges::reverse(order);
  return permuted(op, order);
}

IndexMap movedim(Operation& op) {
  if (op.input().rank() == 0) {
    op.ignore({1, 2});
    return same(op);
  }
  const std::vector<int> sources = dims_of(op, 1);
  const std::vector<int> destinations = dims_of(op, 2);
  decline_unless(sources.size() == destinations.size());
  std::vector<int> order = all_dims(op);
  std::erase_if(order, [&](int dim) { return std::ranges::count(sources, dim) > 0; });
  for (int place = 0; place < op.input().rank(); ++place) {
    const auto moved = std::ranges::find(destinations, place);
    if (moved == destinations.end()) continue;
    decline_unless(place <= std::ssize(order));
    order.insert(order.begin() + place, sources[moved - destinations.begin()]);
  }
  return permuted(op, order);
}

Lowered expand(Operation& op) {
  op.ignore({"size", "other", "implicit"});
  const Shape result = op.result().shape;
  op.input().expand(result);  // for its checks
  Lowered view = broadcast_map(op.input().shape(), result);
  view.overlaps = artifact::product(result) != artifact::product(op.input().shape());
  return view;
}

// Each result is a view of the tensor at its own position in the list. If one of them repeats
// elements, none can be written.
Lowered overlapping(Operation& op, std::vector<IndexMap> maps) {
  Lowered views = std::move(maps);
  views.overlaps = std::ranges::any_of(op.tensors(0), [&](const Tensor& x) {
    return artifact::product(x.shape()) != artifact::product(op.result().shape);
  });
  return views;
}

Lowered broadcast_tensors(Operation& op) {
  const Shape result = op.result().shape;
  std::vector<IndexMap> maps;
  for (const Tensor& x : op.tensors(0)) {
    x.expand(result);  // for its checks
    maps.push_back(broadcast_map(x.shape(), result));
  }
  return overlapping(op, std::move(maps));
}

Lowered meshgrid(Operation& op) {
  const Tensors lines = op.tensors(0);
  const bool swaps = op.text_or("indexing", "ij") == "xy" && lines.size() > 1;
  decline_unless(op.result().shape.size() == lines.size());
  std::vector<IndexMap> maps;
  for (const Tensor& line : lines) {
    const size_t n = maps.size();
    decline_unless(line.rank() <= 1);
    maps.push_back({op.result().shape, Shape(line.rank(), axis(swaps && n < 2 ? 1 - n : n))});
  }
  return overlapping(op, std::move(maps));
}

IndexMap narrow(Operation& op) {
  const int dim = dim_of(op, "dim");
  const Expr& size = op.input().size(dim);
  const Expr start = from_either_end(op, op.size("start"), size);
  op.graph().require(both(less_equal(0, start), less_equal(start + op.size("length"), size)));
  return slice_map(op.input().shape(), dim, start, op.size("length"));
}

std::vector<IndexMap> split(Operation& op, int dim) {
  op.ignore({1});  // the recorded shapes give the pieces
  std::vector<IndexMap> pieces;
  Expr start;
  for (size_t i = 0; i < op.result_count(); ++i) {
    const Expr size = op.result(i).shape.at(dim);
    op.graph().require(less_equal(0, size));
    pieces.push_back(slice_map(op.input().shape(), dim, start, size));
    start = start + size;
  }
  op.graph().require(equal(start, op.input().size(dim)));
  return pieces;
}

// Takes a number of pieces, or the positions between them, which need not be in order.
std::vector<IndexMap> tensor_split(Operation& op, int dim) {
  if (!op.argument(1).as<artifact::Argument::List>()) return split(op, dim);
  const Shape shape = op.input().shape();
  Shape ends;
  for (const int64_t end : op.integers(1)) ends.push_back(slice_bound(op, end, shape.at(dim)));
  ends.push_back(shape.at(dim));
  std::vector<IndexMap> pieces;
  Expr start;
  for (const Expr& end : ends) {
    pieces.push_back(slice_map(shape, dim, start, op.simplified(max(end - start, 0))));
    start = end;
  }
  return pieces;
}

std::vector<IndexMap> unbind(Operation& op) {
  const int dim = dim_of(op, "dim");
  const auto count = static_cast<int64_t>(op.result_count());
  decline_unless(op.input().size(dim) != 0);
  op.graph().require(equal(op.input().size(dim), count));
  std::vector<IndexMap> pieces;
  for (int64_t i = 0; i < count; ++i) pieces.push_back(select_map(op.input().shape(), dim, i));
  return pieces;
}

Lowered unfold(Operation& op) {
  const int dim = dim_of(op, "dimension");
  const int64_t size = op.integer("size");
  const int64_t step = op.integer("step");
  decline_unless(step > 0);
  op.graph().require(less_equal(size, op.input().size(dim)));
  IndexMap map = same(op);
  map.shape[dim] = floor_div(map.shape[dim] - size, step) + 1;
  map.index[dim] = axis(dim) * step + axis(map.shape.size());
  map.shape.emplace_back(size);
  Lowered view = map;
  view.overlaps = step < size;
  return view;
}

IndexMap diagonal(Operation& op) {
  const Tensor x = op.input();
  const int first = dim_of(op, "dim1", 0);
  const int second = dim_of(op, "dim2", 1);
  decline_unless(first != second);
  const Expr offset = op.integer_or("offset", 0);
  const Expr down = max(-offset, 0);
  const Expr right = max(offset, 0);
  IndexMap map;
  for (int n = 0; n < x.rank(); ++n) {
    if (n == first || n == second) {
      map.index.push_back(axis(x.rank() - 2) + (n == first ? down : right));
    } else {
      map.index.push_back(axis(map.shape.size()));
      map.shape.push_back(x.size(n));
    }
  }
  map.shape.push_back(max(min(x.size(first) - down, x.size(second) - right), 0));
  return map;
}

IndexMap dropout(Operation& op) {
  decline_unless(op.real_or("p", 1) == 0 || !op.flag_or("train", true));
  op.ignore({"train"});
  return same(op);
}

}  // namespace

IndexMap slice_view(Operation& op) {
  const int dim = dim_of(op, "dim");
  const Expr& size = op.input().size(dim);
  const auto end_point = [&](Operation::Key key, const Expr& fallback) -> Expr {
    return op.has(key) ? slice_bound(op, op.size(key), size) : fallback;
  };
  const Expr start = end_point("start", 0);
  const int64_t step = op.integer_or("step", 1);
  decline_unless(step > 0);
  const Expr count = op.simplified(ceil_div(max(end_point("end", size) - start, 0), step));
  return slice_map(op.input().shape(), dim, start, count, step);
}

IndexMap select_view(Operation& op) {
  const int dim = dim_of(op, "dim");
  const Expr& size = op.input().size(dim);
  const Expr position = from_either_end(op, op.size("index"), size);
  op.graph().require(both(less_equal(0, position), less(position, size)));
  return select_map(op.input().shape(), dim, position);
}

Rules view_rules() {
  return {
      {{"alias", "detach", "lift_fresh", "positive", "real", "conj", "resolve_conj", "resolve_neg"},
       same},
      {{"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}, dropout},
      {{"to", "type_as", "contiguous"}, convert},
      {{"view", "_unsafe_view", "view_as", "unflatten", "unsqueeze"}, reshaped},
      {{"reshape", "reshape_as", "flatten"}, reshape},
      {{"ravel"}, ravel},
      {{"atleast_1d", "atleast_2d", "atleast_3d"}, at_least},
      {{"squeeze"}, squeeze},
      {{"permute"}, [](Operation& op) { return permuted(op, dims_of(op, 1)); }},
      {{"transpose", "swapaxes", "swapdims"},
       [](Operation& op) { return swapped(op, op.integer(1), op.integer(2)); }},
      {{"t", "mT", "mH", "matrix_H", "adjoint"}, [](Operation& op) { return swapped(op, -2, -1); }},
      {{"numpy_T"}, reversed},
      {{"movedim", "moveaxis"}, movedim},
      {{"expand", "expand_as", "broadcast_to"}, expand},
      {{"broadcast_tensors"}, broadcast_tensors},
      {{"meshgrid"}, meshgrid},
      {{"slice"}, slice_view},
      {{"select"}, select_view},
      {{"narrow"}, narrow},
      {{"split", "split_with_sizes", "chunk", "unsafe_split", "unsafe_chunk"},
       [](Operation& op) { return split(op, dim_of(op, "dim")); }},
      {{"tensor_split.sections", "tensor_split.indices"},
       [](Operation& op) { return tensor_split(op, dim_of(op, "dim")); }},
      {{"vsplit"}, [](Operation& op) { return tensor_split(op, 0); }},
      {{"hsplit"}, [](Operation& op) { return tensor_split(op, op.input().rank() > 1 ? 1 : 0); }},
      {{"dsplit"}, [](Operation& op) { return tensor_split(op, 2); }},
      {{"unbind"}, unbind},
      {{"unfold"}, unfold},
      {{"diagonal"}, diagonal},
  };
}

}  // namespace stoker::compiler
