#pragma once

#include <span>
#include <vector>

#include "compiler/graph/variables.h"

namespace stoker::compiler {

// A view: its shape, and the source's coordinates as expressions in the view's own `axis(n)`.
struct IndexMap {
  Shape shape;
  std::vector<Expr> index;

  auto operator<=>(const IndexMap&) const = default;
};

// Replaces each `axis(n)` with `coordinates[n]`.
Expr at(const Expr& expr, std::span<const Expr> coordinates);
std::vector<Expr> at(std::vector<Expr> exprs, std::span<const Expr> coordinates);

Expr offset_of(std::span<const Expr> coordinates, std::span<const Expr> strides);
// The coordinates of the element at a position in row-major order.
std::vector<Expr> unflatten(const Expr& position, std::span<const Expr> shape);

// Each of these takes the source's shape.
IndexMap identity_map(const Shape& shape);
IndexMap permute_map(const Shape& shape, std::span<const int> order);
IndexMap reshape_map(const Shape& shape, const Shape& result);
IndexMap broadcast_map(const Shape& shape, const Shape& result);
IndexMap slice_map(const Shape& shape, int dim, const Expr& start, const Expr& size,
                   const Expr& step = 1);
IndexMap select_map(const Shape& shape, int dim, const Expr& position);

// The view `outer` of the view `inner`.
IndexMap compose(const IndexMap& inner, const IndexMap& outer);

}  // namespace stoker::compiler
