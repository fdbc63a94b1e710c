#include <cfloat>
#include <cmath>

#include "compiler/lowering/rows.h"
#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

enum class Softmax { kPlain, kLogarithm, kZeroIfAllMasked };

auto softmax(Softmax kind) {
  return [=](Operation& op) {
    op.ignore({"dtype", "half_to_float"});  // the recorded result shows both
    const Rows rows(op.input().to(op.result().dtype).widened(), {op.integer("dim")});
    const auto [largest, total] = rows.exponentials(rows.values());
    const Tensor shifted = rows.values() - largest;
    if (kind == Softmax::kLogarithm) return rows.restore(shifted - log(total));
    const Tensor result = exp(shifted) * (1 / total);
    return rows.restore(kind == Softmax::kPlain ? result
                                                : where(eq(largest, -INFINITY), 0, result));
  };
}

// A tensor with one number for each channel, shaped to broadcast against `x`.
Tensor per_channel(Operation& op, Operation::Key key, const Tensor& x) {
  decline_unless(x.rank() >= 2);
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.size(1);
  return op.operand(key, x.dtype()).reshape(shape);
}

Tensor as_given(Operation& op, Operation::Key key, const Tensor& x) {
  return op.operand(key, x.dtype());
}

Tensor scale_and_shift(Operation& op, Tensor x,
                       Tensor (*parameter)(Operation&, Operation::Key, const Tensor&)) {
  op.ignore({"cudnn_enable", "cudnn_enabled"});
  if (op.has("weight")) x = x * parameter(op, "weight", x);
  if (op.has("bias")) x = x + parameter(op, "bias", x);
  return x;
}

// The normalised rows, then for the native_* operators the mean and the inverse deviation.
Tensors standardize(Operation& op, const Rows& rows) {
  const Rows::Moments moments = rows.moments(rows.values());
  const Tensor inverse_deviation = rsqrt(moments.variance + op.real_or("eps", kDefaultEpsilon));
  Tensors results{moments.centered * inverse_deviation};
  if (op.result_count() == 3) {
    decline_unless(rows.length() != 0);
    results.push_back(moments.mean.reshape(op.result(1).shape));
    results.push_back(inverse_deviation.reshape(op.result(2).shape));
  }
  return results;
}

Rows trailing_rows(Operation& op) {
  return Rows::of_last(op.input().widened(), static_cast<int>(op.sizes("normalized_shape").size()));
}

Tensors layer_norm(Operation& op) {
  Tensors results = standardize(op, trailing_rows(op));
  results[0] = scale_and_shift(op, results[0], as_given);
  return results;
}

Tensor rms_norm(Operation& op) {
  const Rows rows = trailing_rows(op);
  const Tensor x = rows.values();
  const double epsilon =
      op.real_or("eps", x.dtype() == DType::kFloat64 ? DBL_EPSILON : FLT_EPSILON);
  return scale_and_shift(op, x * rsqrt(rows.mean(x * x) + epsilon), as_given);
}

Tensors group_norm(Operation& op) {
  op.ignore({"N", "C", "HxW"});
  const Tensor x = op.input().widened();
  const int64_t groups = op.integer(op.has("group") ? "group" : "num_groups");
  decline_unless(x.rank() >= 2 && groups > 0);
  Shape grouped = x.shape();
  grouped[1] = floor_div(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  Tensors results = standardize(op, Rows::of_last(x.reshape(grouped), x.rank() - 1));
  results[0] = scale_and_shift(op, results[0].reshape(x.shape()), per_channel);
  return results;
}

Tensors with_running_statistics(Operation& op) {
  op.ignore({"momentum"});
  const Tensor x = op.input().widened();
  const Tensor inverse_deviation =
      rsqrt(per_channel(op, "running_var", x) + op.real_or("eps", kDefaultEpsilon));
  Tensors results{scale_and_shift(op, (x - per_channel(op, "running_mean", x)) * inverse_deviation,
                                  per_channel)};
  // The native_* operators also return what a backward pass needs, which in inference is empty.
  for (size_t i = 1; i < op.result_count(); ++i) {
    decline_unless(artifact::product(op.result(i).shape) == 0);
    results.push_back(real_literal(op.graph(), 0, x.dtype()).expand(op.result(i).shape));
  }
  return results;
}

Tensors batch_norm(Operation& op) {
  decline_unless(!op.flag_or("training", false));
  return with_running_statistics(op);
}

Tensors instance_norm(Operation& op) {
  if (!op.flag_or("use_input_stats", true)) return with_running_statistics(op);
  op.ignore({"momentum"});
  const Tensor x = op.input().widened();
  return {scale_and_shift(op, standardize(op, Rows::of_last(x, x.rank() - 2))[0], per_channel)};
}

Tensor length_of(const Rows& rows) {
  return rows.restore(sqrt(rows.sum(rows.values() * rows.values())));
}

Tensor weight_norm(Operation& op) {
  const Tensor direction = op.computed(0);
  const int64_t kept = op.integer_or("dim", 0);
  std::vector<int64_t> dims;
  for (int n = 0; n < direction.rank(); ++n) {
    // Here -1 means no dimension.
    if (kept == -1 || n != wrap_dim(kept, direction.rank())) dims.push_back(n);
  }
  decline_unless(!dims.empty());
  return direction * (op.computed(1) / length_of({direction, dims}));
}

Tensor cosine_similarity(Operation& op) {
  const Shape shape = broadcast_shape({op.tensor(0), op.tensor(1)});
  const std::vector<int64_t> dims{op.integer_or("dim", 1)};
  const auto unit = [&](int key) {
    const Tensor x = op.computed(key).expand(shape);
    return x / maximum(length_of({x, dims}), op.real_or("eps", 1e-8));
  };
  const Tensor first = unit(0);
  const Rows products(first * unit(1), dims);
  return products.sum(products.values()).reshape(op.result().shape);
}

}  // namespace

Rules normalization_rules() {
  return {
      {{"softmax", "_softmax"}, softmax(Softmax::kPlain)},
      {{"log_softmax", "_log_softmax"}, softmax(Softmax::kLogarithm)},
      {{"_safe_softmax"}, softmax(Softmax::kZeroIfAllMasked)},
      {{"layer_norm", "native_layer_norm"}, layer_norm},
      {{"rms_norm"}, rms_norm},
      {{"group_norm", "native_group_norm"}, group_norm},
      {{"batch_norm", "native_batch_norm", "_native_batch_norm_legit",
        "_native_batch_norm_legit_no_training"},
       batch_norm},
      {{"instance_norm"}, instance_norm},
      {{"_weight_norm"}, weight_norm},
      {{"cosine_similarity"}, cosine_similarity},
  };
}

}  // namespace stoker::compiler
