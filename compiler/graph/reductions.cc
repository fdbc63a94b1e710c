#include "compiler/graph/reductions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "compiler/graph/layout.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

// A piece of a contiguous row fits in one block's registers.
constexpr int64_t kRowPiece = 8192;
// Where a row's elements lie apart, a block takes many rows at once, and less of each.
constexpr int64_t kColumnPiece = 256;
constexpr int64_t kColumnsPerBlock = 32;
// Fewer pieces would not pay for the second launch.
constexpr int64_t kMinPieces = 4;

Shape kept_axes(const Tensor& operand, int axis_count) {
  return {operand.shape().begin(), operand.shape().end() - axis_count};
}

Expr row_length(const Tensor& operand, int axis_count) {
  return artifact::product(std::span(operand.shape()).last(axis_count));
}

Tensor as_number(const Expr& count, const Shape& shape, const Tensor& like) {
  return index_tensor(like.graph(), shape, count).to(like.dtype());
}

Tensor neutral_element(Reduction reduction, TensorGraph& graph, DType dtype) {
  if (reduction == Reduction::kSum || reduction == Reduction::kProduct) {
    return integer_literal(graph, reduction == Reduction::kProduct ? 1 : 0, dtype);
  }
  const bool highest = reduction == Reduction::kMinimum;
  if (is_float(dtype)) return real_literal(graph, highest ? INFINITY : -INFINITY, dtype);
  const int64_t most = std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
  return integer_literal(graph, highest ? most : -most - 1, dtype);
}

Tensor reduce_whole_rows(Reduction reduction, const Tensor& operand, int axis_count) {
  TensorGraph& graph = operand.graph();
  const Shape kept = kept_axes(operand, axis_count);
  if (artifact::product(operand.shape()) == 0) {
    return neutral_element(reduction, graph, operand.dtype()).expand(kept);
  }
  if (row_length(operand, axis_count) == 1) return operand.reshape(kept);
  return {graph, graph.add({primitive::Reduce{reduction}, operand.dtype(), kept, {operand.id()}})};
}

// Whether it is the rows that are neighbours in memory, as in a sum over the first axis. A guess,
// from the first operand of each operation.
bool lies_in_columns(const Tensor& operand, int axis_count) {
  const TensorGraph& graph = operand.graph();
  std::vector<Expr> coordinates = identity_map(operand.shape()).index;
  const Value* value = &operand.value();
  for (; value->as<primitive::Pointwise>() || value->as_view();
       value = &graph[value->operands[0]]) {
    if (const auto* view = value->as_view()) coordinates = at(view->index, coordinates);
  }
  const Expr offset = simplify(offset_of(coordinates, strides_in_memory(*value)),
                               graph.ranges().over(operand.shape()));
  for (int n = 0; n < operand.rank() - axis_count; ++n) {
    const SymbolId kept = *axis(n).as_symbol();
    if (offset.substitute(kept, 1) - offset.substitute(kept, 0) == 1) return true;
  }
  return false;
}

// A tensor's rows in pieces of equal length, the last of which may be padded.
class Pieces {
 public:
  // Nothing if the rows are better left whole.
  static std::optional<Pieces> of(const Tensor& operand, int axis_count) {
    const Ranges& ranges = operand.graph().ranges();
    const Expr rows = artifact::product(kept_axes(operand, axis_count));
    const Expr length = row_length(operand, axis_count);
    // A needless split costs a launch, and a missing one most of the GPU, so plan for the worst
    // sizes that were declared. No bound at all says nothing, unless the rows are surely few.
    int64_t longest = ranges.bounds(length).high;
    if (longest == Interval::kHighest && !rows.as_constant()) longest = ranges.typical(length);
    if (rows == 0 || longest <= kMinPieces * kColumnPiece) return std::nullopt;

    const bool in_columns = lies_in_columns(operand, axis_count);
    const int64_t blocks = ranges.bounds(rows).low / (in_columns ? kColumnsPerBlock : 1);
    if (blocks >= limits::kBlocksToFillAGpu) return std::nullopt;
    if (!in_columns) {
      if (longest <= kMinPieces * kRowPiece) return std::nullopt;
      return Pieces(operand, axis_count, kRowPiece, false);
    }
    // The second kernel has few blocks, so it must not be left with most of the length.
    const auto root = static_cast<uint64_t>(std::sqrt(ranges.typical(length)));
    return Pieces(operand, axis_count, std::max<int64_t>(kColumnPiece, std::bit_ceil(root)), true);
  }

  // The last axis is the one within a piece.
  Tensor values(Reduction padding) const { return padded(unpadded_, padding); }
  Tensor lengths() const {
    const Shape shape = kept_axes(unpadded_, 1);
    return as_number(min(length_ - axis(piece_axis_) * piece_, piece_), shape, unpadded_);
  }
  Tensor reduce_each(Reduction reduction, const Tensor& x) const {
    return reduce_whole_rows(reduction, padded(x, reduction), 1);
  }
  // Takes a number for each piece, and moves the pieces' axis last.
  Tensor by_row(const Tensor& x) const {
    std::vector<int> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + piece_axis_, order.begin() + piece_axis_ + 1, order.end());
    return x.permute(order);
  }
  Tensor partial(Reduction reduction) const { return reduce_each(reduction, unpadded_); }

 private:
  // In columns the pieces' axis comes first, so that neighbours in memory stay neighbouring rows.
  Pieces(const Tensor& operand, int axis_count, int64_t piece, bool in_columns)
      : unpadded_(operand),
        length_(row_length(operand, axis_count)),
        piece_(piece),
        piece_axis_(in_columns ? 0 : operand.rank() - axis_count) {
    Shape flat = kept_axes(operand, axis_count);
    IndexMap map{flat, {}};
    map.shape.insert(map.shape.begin() + piece_axis_,
                     simplify(ceil_div(length_, piece), operand.graph().ranges()));
    map.shape.emplace_back(piece);
    for (size_t n = 0; n < flat.size(); ++n) map.index.push_back(axis(n + (in_columns ? 1 : 0)));
    position_ = axis(piece_axis_) * piece + axis(map.shape.size() - 1);
    map.index.push_back(position_);
    flat.push_back(length_);
    unpadded_ = operand.reshape(flat).view(map);
  }

  Tensor padded(const Tensor& x, Reduction reduction) const {
    return choose(less(position_, length_), x,
                  neutral_element(reduction, x.graph(), x.dtype()).expand(x.shape()));
  }

  Tensor unpadded_;  // strays past the end of a row, so it may only be read through `padded`
  Expr length_;
  int64_t piece_;
  int piece_axis_;
  Expr position_;
};

Tensor sum(const Tensor& x, int axis_count = 1) {
  return reduce_whole_rows(Reduction::kSum, x, axis_count);
}

}  // namespace

Tensor reduce(Reduction reduction, const Tensor& operand, int axis_count) {
  // Warps shuffle nothing narrower than 32 bits.
  if (size_of(operand.dtype()) < 4) {
    const DType wide = is_half(operand.dtype()) ? DType::kFloat32 : DType::kInt32;
    return reduce(reduction, operand.to(wide), axis_count).to(operand.dtype());
  }
  const std::optional<Pieces> pieces = Pieces::of(operand, axis_count);
  if (!pieces) return reduce_whole_rows(reduction, operand, axis_count);
  return reduce_whole_rows(reduction, pieces->by_row(pieces->partial(reduction)), 1);
}

Tensor keep_axes(const Tensor& reduced, int axis_count) {
  IndexMap kept = identity_map(reduced.shape());
  kept.shape.resize(reduced.rank() + axis_count, 1);
  return reduced.view(kept);
}

// The sum of the deviations measures the mean's error, and costs no further read.
Moments moments(const Tensor& operand, int axis_count) {
  const Tensor length = as_number(row_length(operand, axis_count), {}, operand);
  const auto from_sums = [&](const Tensor& mean, const Tensor& deviations, const Tensor& squares) {
    const Tensor error = deviations / length;
    return Moments{mean, error, maximum(squares / length - error * error, 0)};
  };
  const std::optional<Pieces> pieces = Pieces::of(operand, axis_count);
  if (!pieces) {
    const Tensor mean = sum(operand, axis_count) / length;
    const Tensor deviation = operand - keep_axes(mean, axis_count);
    return from_sums(mean, sum(deviation, axis_count), sum(deviation * deviation, axis_count));
  }

  // Each piece is measured from its own mean, so that one read will do, then moved to the row's.
  const Tensor totals = pieces->partial(Reduction::kSum);
  const Tensor own_means = totals / pieces->lengths();
  const Tensor deviation = pieces->values(Reduction::kSum) - keep_axes(own_means, 1);
  const Tensor first = pieces->by_row(pieces->reduce_each(Reduction::kSum, deviation));
  const Tensor second = pieces->by_row(pieces->reduce_each(Reduction::kSum, deviation * deviation));
  const Tensor mean = sum(pieces->by_row(totals)) / length;
  const Tensor shift = pieces->by_row(own_means) - keep_axes(mean, 1);
  const Tensor moved = first + pieces->by_row(pieces->lengths()) * shift;
  return from_sums(mean, sum(moved), sum(second + shift * (first + moved)));
}

Exponentials exponentials(const Tensor& operand, int axis_count) {
  const std::optional<Pieces> pieces = Pieces::of(operand, axis_count);
  if (!pieces) {
    const Tensor largest = reduce_whole_rows(Reduction::kMaximum, operand, axis_count);
    return {largest, sum(exp(operand - keep_axes(largest, axis_count)), axis_count)};
  }

  // Likewise from each piece's own maximum. A piece that is all masked must add 0, and not NaN.
  const Tensor own = pieces->partial(Reduction::kMaximum);
  const Tensor shift = keep_axes(where(eq(own, -INFINITY), 0, own), 1);
  const Tensor totals = sum(exp(pieces->values(Reduction::kMaximum) - shift));
  const Tensor largest = reduce_whole_rows(Reduction::kMaximum, pieces->by_row(own), 1);
  return {largest, sum(pieces->by_row(totals) * exp(pieces->by_row(own) - keep_axes(largest, 1)))};
}

}  // namespace stoker::compiler
