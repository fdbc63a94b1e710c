#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/graph/reductions.h"
#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

// One spatial dimension of a sliding window, in terms of the output's coordinate.
struct Window {
  Expr start;
  Expr end;  // may lie in the padding
  Expr taps;
  int64_t dilation = 1;
};

// Has the output's shape followed by a dimension for each window's taps, and `fill` in the padding.
Tensor taps_of(const Tensor& x, const Shape& output, const std::vector<Window>& windows,
               double fill) {
  decline_unless(std::ssize(output) == x.rank() && output.size() >= windows.size());
  IndexMap map = identity_map(output);
  Expr inside = 1;
  size_t dim = output.size() - windows.size();
  for (const Window& window : windows) {
    const Expr source = window.start + axis(map.shape.size()) * window.dilation;
    inside = both(both(inside, less_equal(0, source)),
                  both(less(source, window.end), less(source, x.shape()[dim])));
    map.shape.push_back(window.taps);
    map.index[dim++] = source;
  }
  const Tensor taps = x.view(map);
  return choose(inside, taps, real_literal(x.graph(), fill, x.dtype()).expand(taps.shape()));
}

std::vector<Window> sliding_windows(Operation& op, int count) {
  decline_unless(op.input().rank() > count && is_float(op.input().dtype()));
  op.ignore({"ceil_mode"});  // the recorded shape shows it
  const std::vector<int64_t> kernel = op.integers_or("kernel_size", count, 0);
  const std::vector<int64_t> stride =
      op.integers("stride").empty() ? kernel : op.integers_or("stride", count, 0);
  const std::vector<int64_t> padding = op.integers_or("padding", count, 0);
  const std::vector<int64_t> dilation = op.integers_or("dilation", count, 1);
  std::vector<Window> windows;
  for (int i = 0; i < count; ++i) {
    decline_unless(kernel[i] > 0 && stride[i] > 0);
    const Expr start = axis(op.input().rank() - count + i) * stride[i] - padding[i];
    windows.push_back({start, start + Expr(kernel[i]) * dilation[i], kernel[i], dilation[i]});
  }
  return windows;
}

std::vector<Window> adaptive_windows(Operation& op, int count) {
  op.ignore({"output_size"});
  const Tensor x = op.input();
  decline_unless(x.rank() > count && is_float(x.dtype()));
  std::vector<Window> windows;
  for (int dim = x.rank() - count; dim < x.rank(); ++dim) {
    const Expr& in = x.size(dim);
    const Expr out = op.result().shape.at(dim);
    decline_unless(out != 0);
    windows.push_back({floor_div(axis(dim) * in, out), ceil_div((axis(dim) + 1) * in, out),
                       divide_exactly(in, out).value_or(floor_div(in, out) + 2)});
  }
  return windows;
}

// Where in its plane each window's maximum lies. The first of equals wins, but the last NaN.
Tensor position_of(const Tensor& best, const Tensor& taps, const Shape& input,
                   const std::vector<Window>& windows) {
  const int count = static_cast<int>(windows.size());
  Expr offset;
  Expr started = 1;
  for (int i = 0; i < count; ++i) {
    const Expr source = windows[i].start + axis(best.rank() + i) * windows[i].dilation;
    offset = offset * input[best.rank() - count + i] + source;
    started = both(started, less_equal(0, source));
  }
  const Tensor position = index_tensor(taps.graph(), taps.shape(), offset);
  const Tensor never = integer_literal(taps.graph(), INT64_MAX, DType::kInt64).expand(taps.shape());
  IndexMap each_tap = identity_map(best.shape());
  each_tap.shape = taps.shape();
  const Tensor candidates =
      choose(started, where(eq(taps, best.view(each_tap)), position, never), never);
  return where(is_nan(best), reduce(Reduction::kMaximum, where(is_nan(taps), position, 0), count),
               reduce(Reduction::kMinimum, candidates, count));
}

auto max_pool(std::vector<Window> (*windows_of)(Operation&, int), int count) {
  return [=](Operation& op) {
    const std::vector<Window> windows = windows_of(op, count);
    const Tensor taps = taps_of(op.input().widened(), op.result().shape, windows, -INFINITY);
    Tensors results{reduce(Reduction::kMaximum, taps, count)};
    if (op.result_count() == 2) {
      results.push_back(position_of(results[0], taps, op.input().shape(), windows));
    }
    return results;
  };
}

Tensor average(Operation& op, const std::vector<Window>& windows, const Expr& divisor) {
  const Shape output = op.result().shape;
  const Tensor total = reduce(Reduction::kSum, taps_of(op.input().widened(), output, windows, 0),
                              static_cast<int>(windows.size()));
  return total / index_tensor(op.graph(), output, divisor).to(total.dtype());
}

auto average_pool(int count) {
  return [=](Operation& op) {
    const std::vector<Window> windows = sliding_windows(op, count);
    const std::vector<int64_t> padding = op.integers_or("padding", count, 0);
    const bool counts_padding = op.flag_or("count_include_pad", true);
    Expr divisor = 1;
    for (int i = 0; i < count; ++i) {
      const Expr margin = counts_padding ? padding[i] : 0;
      const Expr& size = op.input().size(op.input().rank() - count + i);
      divisor = divisor * (min(windows[i].end, size + margin) - max(windows[i].start, -margin));
    }
    return average(op, windows, op.has("divisor_override") ? op.size("divisor_override") : divisor);
  };
}

auto adaptive_average_pool(int count) {
  return [=](Operation& op) {
    const std::vector<Window> windows = adaptive_windows(op, count);
    Expr divisor = 1;
    for (const Window& window : windows) divisor = divisor * (window.end - window.start);
    return average(op, windows, divisor);
  };
}

Tensor im2col(Operation& op) {
  const Tensor x = op.input();
  const std::vector<Window> windows = sliding_windows(op, 2);
  const std::vector<int64_t> stride = op.integers_or("stride", 2, 1);
  const std::vector<int64_t> padding = op.integers_or("padding", 2, 0);
  Shape output = x.shape();
  for (int i = 0; i < 2; ++i) {
    Expr& size = output[x.rank() - 2 + i];
    const Expr reach = (windows[i].taps - 1) * windows[i].dilation + 1;
    size = floor_div(size + Expr(padding[i]) * 2 - reach, stride[i]) + 1;
  }
  std::vector<int> taps_first(x.rank() + 2);
  std::iota(taps_first.begin(), taps_first.end(), 0);
  std::rotate(taps_first.end() - 4, taps_first.end() - 2, taps_first.end());
  return taps_of(x, output, windows, 0).permute(taps_first).reshape(op.result().shape);
}

// Each pixel sums the taps that land on it, so no two threads add to one place.
Tensor col2im(Operation& op) {
  op.ignore({"output_size"});
  const Tensor x = op.input().widened();
  const std::vector<int64_t> kernel = op.integers_or("kernel_size", 2, 0);
  const std::vector<int64_t> stride = op.integers_or("stride", 2, 1);
  const std::vector<int64_t> padding = op.integers_or("padding", 2, 0);
  const std::vector<int64_t> dilation = op.integers_or("dilation", 2, 1);
  IndexMap map = identity_map(op.result().shape);
  decline_unless(is_float(x.dtype()) && x.rank() >= 2 && std::ssize(map.shape) == x.rank() + 1);
  map.index.resize(x.rank());
  Expr block;
  Expr blocks = 1;
  Expr lands = 1;
  for (int i = 0; i < 2; ++i) {
    decline_unless(kernel[i] > 0 && stride[i] > 0);
    const int dim = x.rank() - 1 + i;
    const Expr tap = axis(map.shape.size());
    const Expr last = map.shape[dim] + Expr(padding[i]) * 2 - Expr(kernel[i] - 1) * dilation[i] - 1;
    const Expr start = axis(dim) + padding[i] - tap * dilation[i];
    const Expr count = floor_div(last, stride[i]) + 1;
    lands = both(both(lands, equal(mod(start, stride[i]), 0)),
                 both(less_equal(0, start), less_equal(start, last)));
    block = block * count + floor_div(start, stride[i]);
    blocks = blocks * count;
    map.index[x.rank() - 2] = map.index[x.rank() - 2] * kernel[i] + tap;
    map.shape.emplace_back(kernel[i]);
  }
  op.graph().require(equal(blocks, x.shape().back()));
  map.index.back() = block;
  const Tensor taps = x.view(map);
  const Tensor zero = real_literal(op.graph(), 0, x.dtype()).expand(taps.shape());
  return reduce(Reduction::kSum, choose(lands, taps, zero), 2);
}

}  // namespace

Rules pooling_rules() {
  return {
      {{"max_pool1d", "max_pool1d_with_indices"}, max_pool(sliding_windows, 1)},
      {{"max_pool2d", "max_pool2d_with_indices"}, max_pool(sliding_windows, 2)},
      {{"max_pool3d", "max_pool3d_with_indices"}, max_pool(sliding_windows, 3)},
      {{"adaptive_max_pool1d"}, max_pool(adaptive_windows, 1)},
      {{"adaptive_max_pool2d"}, max_pool(adaptive_windows, 2)},
      {{"adaptive_max_pool3d"}, max_pool(adaptive_windows, 3)},
      {{"avg_pool1d"}, average_pool(1)},
      {{"avg_pool2d"}, average_pool(2)},
      {{"avg_pool3d"}, average_pool(3)},
      {{"adaptive_avg_pool1d"}, adaptive_average_pool(1)},
      {{"adaptive_avg_pool2d", "_adaptive_avg_pool2d"}, adaptive_average_pool(2)},
      {{"adaptive_avg_pool3d", "_adaptive_avg_pool3d"}, adaptive_average_pool(3)},
      {{"im2col"}, im2col},
      {{"col2im"}, col2im},
  };
}

}  // namespace stoker::compiler
