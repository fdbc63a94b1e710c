#include <algorithm>
#include <cmath>
#include <numeric>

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

auto max_pool(int count) {
  return [=](Operation& op) {
    const Tensor taps =
        taps_of(op.input().widened(), op.result().shape, sliding_windows(op, count), -INFINITY);
    return reduce(Reduction::kMaximum, taps, count);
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
    op.ignore({"output_size"});
    const Tensor x = op.input();
    decline_unless(x.rank() > count && is_float(x.dtype()));
    std::vector<Window> windows;
    Expr divisor = 1;
    for (int dim = x.rank() - count; dim < x.rank(); ++dim) {
      const Expr& in = x.size(dim);
      const Expr out = op.result().shape.at(dim);
      decline_unless(out != 0);
      const Window window{floor_div(axis(dim) * in, out), ceil_div((axis(dim) + 1) * in, out),
                          divide_exactly(in, out).value_or(floor_div(in, out) + 2)};
      divisor = divisor * (window.end - window.start);
      windows.push_back(window);
    }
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

}  // namespace

Rules pooling_rules() {
  return {
      {{"max_pool1d"}, max_pool(1)},
      {{"max_pool2d"}, max_pool(2)},
      {{"max_pool3d"}, max_pool(3)},
      {{"avg_pool1d"}, average_pool(1)},
      {{"avg_pool2d"}, average_pool(2)},
      {{"avg_pool3d"}, average_pool(3)},
      {{"adaptive_avg_pool1d"}, adaptive_average_pool(1)},
      {{"adaptive_avg_pool2d", "_adaptive_avg_pool2d"}, adaptive_average_pool(2)},
      {{"adaptive_avg_pool3d", "_adaptive_avg_pool3d"}, adaptive_average_pool(3)},
      {{"im2col"}, im2col},
  };
}

}  // namespace stoker::compiler
