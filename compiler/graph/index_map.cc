#include "compiler/graph/index_map.h"

#include <utility>

#include "artifact/error.h"

namespace stoker::compiler {

Expr at(const Expr& expr, std::span<const Expr> coordinates) {
  return expr.substitute([&](SymbolId id) -> std::optional<Expr> {
    if (id < kFirstAxis || id >= kFirstLookup) return std::nullopt;
    return coordinates[id - kFirstAxis];
  });
}

std::vector<Expr> at(std::vector<Expr> exprs, std::span<const Expr> coordinates) {
  for (Expr& expr : exprs) expr = at(expr, coordinates);
  return exprs;
}

Expr offset_of(std::span<const Expr> coordinates, std::span<const Expr> strides) {
  ensure(coordinates.size() == strides.size(), "an index has the wrong rank");
  Expr offset;
  for (size_t n = 0; n < strides.size(); ++n) offset = offset + coordinates[n] * strides[n];
  return offset;
}

std::vector<Expr> unflatten(const Expr& position, std::span<const Expr> shape) {
  std::vector<Expr> coordinates(shape.size());
  if (artifact::product(shape) == 0) return coordinates;
  const Shape strides = artifact::contiguous_strides(shape);
  bool leading = true;
  for (size_t n = 0; n < shape.size(); ++n) {
    if (shape[n] == 1) continue;
    coordinates[n] = floor_div(position, strides[n]);
    if (!std::exchange(leading, false)) coordinates[n] = mod(coordinates[n], shape[n]);
  }
  return coordinates;
}

IndexMap identity_map(const Shape& shape) {
  IndexMap map{shape, {}};
  for (size_t n = 0; n < shape.size(); ++n) map.index.push_back(axis(n));
  return map;
}

IndexMap permute_map(const Shape& shape, std::span<const int> order) {
  IndexMap map{{}, std::vector<Expr>(shape.size())};
  for (const int source : order) {
    map.index.at(source) = axis(map.shape.size());
    map.shape.push_back(shape[source]);
  }
  return map;
}

IndexMap reshape_map(const Shape& shape, const Shape& result) {
  // Only the axes that really merge or split go through a flat position. The runs between them
  // pass through, so that no proof has to recover them.
  const std::vector<Expr> coordinates = identity_map(result).index;
  IndexMap map{result, {}};
  size_t to = 0;
  const auto add_group = [&](size_t from_end, size_t to_end) {
    const auto sizes = std::span(result).subspan(to, to_end - to);
    const Expr position = offset_of(std::span(coordinates).subspan(to, sizes.size()),
                                    artifact::contiguous_strides(sizes));
    const size_t from = map.index.size();
    for (const Expr& index : unflatten(position, std::span(shape).subspan(from, from_end - from))) {
      map.index.push_back(index);
    }
    to = to_end;
  };
  for (size_t from_end = 1; from_end < shape.size(); ++from_end) {
    const Expr count = artifact::product(std::span(shape).first(from_end));
    for (size_t to_end = to; to_end <= result.size(); ++to_end) {
      if (artifact::product(std::span(result).first(to_end)) != count) continue;
      add_group(from_end, to_end);
      break;
    }
  }
  add_group(shape.size(), result.size());
  return map;
}

IndexMap broadcast_map(const Shape& shape, const Shape& result) {
  IndexMap map{result, {}};
  for (size_t n = 0; n < shape.size(); ++n) {
    const size_t target = n + result.size() - shape.size();
    if (shape[n] == 1) {
      map.index.emplace_back(0);
    } else if (shape[n] == result[target] || shape[n].as_constant()) {
      map.index.push_back(axis(target));
    } else {  // only the run will tell whether this axis is broadcast
      map.index.push_back(min(axis(target), shape[n] - 1));
    }
  }
  return map;
}

IndexMap slice_map(const Shape& shape, int dim, const Expr& start, const Expr& size,
                   const Expr& step) {
  IndexMap map = identity_map(shape);
  map.shape.at(dim) = size;
  map.index[dim] = start + axis(dim) * step;
  return map;
}

IndexMap select_map(const Shape& shape, int dim, const Expr& position) {
  Shape result = shape;
  result.erase(result.begin() + dim);
  IndexMap map = identity_map(result);
  map.index.insert(map.index.begin() + dim, position);
  return map;
}

IndexMap compose(const IndexMap& inner, const IndexMap& outer) {
  ensure(outer.index.size() == inner.shape.size(), "a view has the wrong rank");
  return {outer.shape, at(inner.index, outer.index)};
}

}  // namespace stoker::compiler
