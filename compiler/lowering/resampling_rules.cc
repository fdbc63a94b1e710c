// Source positions are computed in floats, step for step as eager does, since their rounding
// decides which element is read.
#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

enum class Filter { kNearest, kNearestExact, kLinear, kCubic };

struct Tap {
  Tensor position;
  std::optional<Tensor> weight;
};

// What the caller asked to scale by along each dimension, which counts before the sizes do.
std::optional<double> scale_factor(Operation& op, int count, int index) {
  if (op.has("scale_factors")) {
    const auto* factors = op.argument("scale_factors").as<artifact::Argument::List>();
    decline_unless(factors && std::ssize(*factors) == count && (*factors)[index].as<double>());
    return *(*factors)[index].as<double>();
  }
  constexpr std::string_view kNames[] = {"scales_d", "scales_h", "scales_w"};
  const double factor = op.real_or(count == 1 ? "scales" : kNames[3 - count + index], 0);
  return factor > 0 ? std::optional(factor) : std::nullopt;
}

std::vector<Tap> cubic_taps(const Tensor& source) {
  constexpr double kA = -0.75;
  const auto near = [&](const Tensor& x) { return ((kA + 2) * x - (kA + 3)) * x * x + 1; };
  const auto far = [&](const Tensor& x) { return ((kA * x - 5 * kA) * x + 8 * kA) * x - 4 * kA; };
  const Tensor left = floor(source);
  const Tensor t = source - left;
  return {{left - 1, far(t + 1)}, {left, near(t)}, {left + 1, near(1 - t)}, {left + 2, far(2 - t)}};
}

std::vector<Tap> taps_along(Operation& op, Filter filter, int dim, std::optional<double> factor) {
  TensorGraph& graph = op.graph();
  const Shape output = op.result().shape;
  const bool nearest = filter == Filter::kNearest || filter == Filter::kNearestExact;
  const DType dtype = nearest ? DType::kFloat32 : compute_type(op.input().dtype());
  const auto number = [&](const Expr& value) { return index_tensor(graph, {}, value).to(dtype); };
  const Expr& in = op.input().size(dim);
  const Expr& out = output.at(dim);
  // Eager's kernels disagree on whether equal sizes or the factor win.
  if (factor > 1 && factor < 2) decline_unless(op.simplified(equal(in, out)) == 0);
  decline_unless(!factor || *factor == 1 || in != out);

  Shape line(output.size(), 1);
  line[dim] = out;
  const Tensor target = index_tensor(graph, line, axis(dim)).to(dtype);
  const Tensor scale = factor ? real_literal(graph, 1 / *factor, dtype) : number(in) / number(out);
  if (filter == Filter::kNearest) return {{floor(target * scale), {}}};
  if (filter == Filter::kNearestExact) return {{floor((target + 0.5) * scale), {}}};

  const Tensor source = op.flag_or("align_corners", false)
                            ? number(in - 1) / number(max(out - 1, 1)) * target
                            : scale * (target + 0.5) - 0.5;
  if (filter == Filter::kCubic) return cubic_taps(source);
  const Tensor inside = maximum(source, 0);
  const Tensor left = floor(inside);
  return {{left, 1 - (inside - left)}, {left + 1, inside - left}};
}

// Sums over the taps of one dimension after another, innermost first.
Tensor interpolate(const Tensor& x, const Shape& output, std::span<const std::vector<Tap>> taps,
                   std::vector<IndexTensor> chosen) {
  const int dim = x.rank() - static_cast<int>(taps.size());
  if (taps.empty()) {
    IndexMap map = identity_map(output);
    for (size_t n = 0; n < chosen.size(); ++n) map.index[dim - chosen.size() + n] = lookup(n);
    return gather(x, map, chosen);
  }
  std::optional<Tensor> total;
  for (const Tap& tap : taps.front()) {
    const Tensor last = index_tensor(x.graph(), {}, x.size(dim) - 1);
    chosen.push_back({minimum(maximum(tap.position.to(DType::kInt64), 0), last), {x.size(dim)}});
    const Tensor value = interpolate(x, output, taps.subspan(1), chosen);
    const Tensor term = tap.weight ? *tap.weight * value : value;
    total = total ? *total + term : term;
    chosen.pop_back();
  }
  return *total;
}

auto resample(Filter filter, int count) {
  return [=](Operation& op) {
    op.ignore({"output_size"});
    const Tensor x = op.input();
    decline_unless(x.rank() == count + 2 && is_float(x.dtype()) &&
                   std::ssize(op.result().shape) == x.rank());
    std::vector<std::vector<Tap>> taps;
    for (int i = 0; i < count; ++i) {
      taps.push_back(taps_along(op, filter, 2 + i, scale_factor(op, count, i)));
    }
    // Eager copies, so an infinity does not meet a weight of zero.
    if (op.result().shape == x.shape()) return x;
    return interpolate(x.widened(), op.result().shape, taps, {});
  };
}

}  // namespace

Rules resampling_rules() {
  return {
      {{"upsample_nearest1d"}, resample(Filter::kNearest, 1)},
      {{"upsample_nearest2d"}, resample(Filter::kNearest, 2)},
      {{"upsample_nearest3d"}, resample(Filter::kNearest, 3)},
      {{"_upsample_nearest_exact1d"}, resample(Filter::kNearestExact, 1)},
      {{"_upsample_nearest_exact2d"}, resample(Filter::kNearestExact, 2)},
      {{"_upsample_nearest_exact3d"}, resample(Filter::kNearestExact, 3)},
      {{"upsample_linear1d"}, resample(Filter::kLinear, 1)},
      {{"upsample_bilinear2d"}, resample(Filter::kLinear, 2)},
      {{"upsample_trilinear3d"}, resample(Filter::kLinear, 3)},
      {{"upsample_bicubic2d"}, resample(Filter::kCubic, 2)},
  };
}

}  // namespace stoker::compiler
