#include <numbers>

#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

constexpr double kSeluAlpha = 1.6732632423543772848170429916717;
constexpr double kSeluScale = 1.0507009873554804934193349852946;

auto formula(Tensor (*function)(const Tensor&)) {
  return [=](Operation& op) { return function(op.computed(0)); };
}

Tensor sigmoid(const Tensor& x) { return 1 / (1 + exp(-x)); }
Tensor relu6(const Tensor& x) { return minimum(maximum(x, 0), 6); }

Tensor gelu(Operation& op) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Tensor x = op.computed(0);
  if (op.text_or("approximate", "none") == "tanh") {
    return 0.5 * x * (1 + tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * (x * x * x))));
  }
  return x * apply(scalar::math("normal_cdf({})"), {x});
}

Tensor elu(const Tensor& x, double alpha, double scale, double input_scale) {
  return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
}

Tensor softplus(Operation& op) {
  const Tensor x = op.computed(0);
  const Tensor beta = op.computed_or("beta", 1);
  return where(x * beta > op.computed_or("threshold", 20), x, log1p(exp(x * beta)) / beta);
}

Tensor prelu(Operation& op) {
  const Tensor x = op.computed(0);
  const Tensor weight = op.computed(1);
  Shape per_channel(std::max(x.rank() - 1, 0), 1);
  if (!per_channel.empty()) per_channel[0] = artifact::product(weight.shape());
  return where(x > 0, x, x * weight.reshape(per_channel));
}

Tensor glu(Operation& op) {
  const Tensor x = op.computed(0);
  const int dim = wrap_dim(op.integer_or("dim", -1), x.rank());
  const Expr half = op.result().shape.at(dim);
  op.graph().require(equal(2 * half, x.size(dim)));
  return x.slice(dim, 0, half) * sigmoid(x.slice(dim, half, half));
}

// Eager compares in the input's own type. A NaN passes through both.
Tensor shrink_limit(Operation& op) {
  return op.operand_or("lambd", op.result().dtype, 0.5).widened();
}

Tensor hardshrink(Operation& op) {
  const Tensor x = op.computed(0);
  return where(abs(x) <= shrink_limit(op), 0, x);
}

Tensor softshrink(Operation& op) {
  const Tensor x = op.computed(0);
  const Tensor limit = shrink_limit(op);
  return where(abs(x) <= limit, 0, where(x > 0, x - limit, x + limit));
}

Tensor logit(Operation& op) {
  Tensor x = op.computed(0);
  if (op.real_or("eps", -1) >= 0) {
    const Tensor low = op.computed("eps");
    x = where(x < low, low, minimum(x, 1 - low));
  }
  return log(x / (1 - x));
}

}  // namespace

Rules activation_rules() {
  return {
      {{"relu"}, formula([](const Tensor& x) { return maximum(x, 0); })},
      {{"relu6"}, formula(relu6)},
      {{"sigmoid", "special_expit"}, formula(sigmoid)},
      {{"logit", "special_logit"}, logit},
      {{"silu"}, formula([](const Tensor& x) { return x / (1 + exp(-x)); })},
      {{"mish"}, formula([](const Tensor& x) { return x * tanh(log1p(exp(x))); })},
      {{"hardsigmoid"}, formula([](const Tensor& x) { return relu6(x + 3) * (1.0 / 6); })},
      {{"hardswish"}, formula([](const Tensor& x) { return x * relu6(x + 3) * (1.0 / 6); })},
      {{"log_sigmoid"},
       formula([](const Tensor& x) { return minimum(x, 0) - log1p(exp(-abs(x))); })},
      {{"selu"}, formula([](const Tensor& x) { return elu(x, kSeluAlpha, kSeluScale, 1); })},
      {{"gelu"}, gelu},
      {{"softplus"}, softplus},
      {{"prelu"}, prelu},
      {{"glu"}, glu},
      {{"hardshrink"}, hardshrink},
      {{"softshrink"}, softshrink},
      {{"elu"},
       [](Operation& op) {
         return elu(op.computed(0), op.real_or("alpha", 1), op.real_or("scale", 1),
                    op.real_or("input_scale", 1));
       }},
      {{"celu"},
       [](Operation& op) {
         const double alpha = op.real_or("alpha", 1);
         return elu(op.computed(0), alpha, 1, 1 / alpha);
       }},
      {{"leaky_relu"},
       [](Operation& op) {
         const Tensor x = op.computed(0);
         return where(x > 0, x, x * op.computed_or("negative_slope", 0.01));
       }},
      {{"hardtanh"},
       [](Operation& op) {
         return minimum(maximum(op.computed(0), op.computed_or("min_val", -1)),
                        op.computed_or("max_val", 1));
       }},
      {{"threshold"},
       [](Operation& op) {
         const Tensor x = op.computed(0);
         return where(x <= op.operand(1, op.result().dtype).widened(), op.computed(2), x);
       }},
  };
}

}  // namespace stoker::compiler
