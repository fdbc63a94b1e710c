#include <cmath>

#include "compiler/lowering/rows.h"
#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

// The input, converted to `dtype` and then widened, along the call's dimensions.
Rows rows_of(Operation& op, DType dtype) {
  op.ignore({"keepdim", "dtype"});  // the recorded result shows both
  return {op.input().to(dtype).widened(), op.integers("dim")};
}

Rows rows_of(Operation& op) { return rows_of(op, op.result().dtype); }

Tensor shaped(Operation& op, const Tensor& reduced) { return reduced.reshape(op.result().shape); }

auto accumulation(Reduction reduction) {
  return [=](Operation& op) {
    const Rows rows = rows_of(op);
    return shaped(op, rows.reduce(reduction, rows.values()));
  };
}

// `any` and `all`, for which an empty list of dimensions means none.
auto quantifier(Reduction reduction) {
  return [=](Operation& op) {
    decline_unless(!op.has("dim") || !op.integers("dim").empty());
    const Rows rows = rows_of(op, DType::kBool);
    const Tensor x = rows.values();
    return shaped(op, reduction == Reduction::kMaximum
                          ? rows.reduce(reduction, x.to(DType::kInt32)) > 0
                          : rows.reduce(reduction, x));
  };
}

enum Wanted { kValue = 1, kPosition = 2 };

auto extremum(Reduction reduction, int wanted) {
  return [=](Operation& op) {
    const Rows rows = rows_of(op, op.input().dtype());
    op.graph().require(less(0, rows.length()));
    const Tensor x = rows.values();
    const Tensor best = rows.reduce(reduction, x);
    Tensors results;
    if (wanted & kValue) results.push_back(shaped(op, best));
    if (wanted & kPosition) {
      // The first of equals wins, and a NaN beats every number.
      const Tensor hit = is_float(x.dtype()) ? eq(x, best) | is_nan(x) : eq(x, best);
      const Tensor none = index_tensor(op.graph(), {}, rows.length());
      results.push_back(
          shaped(op, rows.reduce(Reduction::kMinimum, where(hit, rows.positions(), none))));
    }
    return results;
  };
}

auto spread(bool take_root) {
  return [=](Operation& op) {
    const Rows rows = rows_of(op);
    const Rows::Moments moments = rows.moments(rows.values());
    const Tensor count = index_tensor(op.graph(), {}, rows.length()).to(rows.values().dtype());
    const double correction = op.real_or("correction", op.flag_or("unbiased", true) ? 1 : 0);
    const Tensor variance = moments.variance * count / maximum(count - correction, 0);
    Tensors results{shaped(op, take_root ? sqrt(variance) : variance)};
    if (op.result_count() == 2) results.push_back(shaped(op, moments.mean));
    return results;
  };
}

auto norm(std::string_view order_name) {
  return [=](Operation& op) {
    const Rows rows = rows_of(op);
    const Tensor x = abs(rows.values());
    const double order = op.real_or(order_name, 2);
    if (order == 2) return shaped(op, sqrt(rows.sum(x * x)));
    if (order == 1) return shaped(op, rows.sum(x));
    if (order == 0) return shaped(op, rows.sum(ne(x, 0).to(x.dtype())));
    if (std::isinf(order)) {
      op.graph().require(less(0, rows.length()));
      return shaped(op, rows.reduce(order > 0 ? Reduction::kMaximum : Reduction::kMinimum, x));
    }
    const Tensor total = rows.sum(apply(scalar::kPower, {x, order}));
    return shaped(op, apply(scalar::kPower, {total, 1 / order}));
  };
}

// With two dimensions and an order, it is a norm of matrices.
Tensor linalg_norm(Operation& op) {
  const size_t count = op.has("dim") ? op.integers("dim").size() : op.input().shape().size();
  decline_unless(count == 1 || !op.has("ord"));
  return norm("ord")(op);
}

Tensors aminmax(Operation& op) {
  return {extremum(Reduction::kMinimum, kValue)(op)[0],
          extremum(Reduction::kMaximum, kValue)(op)[0]};
}

Tensor count_nonzero(Operation& op) {
  const Rows rows = rows_of(op, DType::kBool);
  return shaped(op, rows.sum(rows.values().to(DType::kInt64)));
}

Tensor mean(Operation& op) {
  const Rows rows = rows_of(op);
  return shaped(op, rows.mean(rows.values()));
}

Tensor logsumexp(Operation& op) {
  const Rows rows = rows_of(op);
  const Tensor largest = rows.reduce(Reduction::kMaximum, rows.values());
  const Tensor shift = where(eq(abs(largest), INFINITY), 0, largest);
  return shaped(op, log(rows.sum(exp(rows.values() - shift))) + shift);
}

}  // namespace

Rules reduction_rules() {
  return {
      {{"sum"}, accumulation(Reduction::kSum)},
      {{"prod"}, accumulation(Reduction::kProduct)},
      {{"mean"}, mean},
      {{"any"}, quantifier(Reduction::kMaximum)},
      {{"all"}, quantifier(Reduction::kMinimum)},
      {{"amax", "max.default"}, extremum(Reduction::kMaximum, kValue)},
      {{"amin", "min.default"}, extremum(Reduction::kMinimum, kValue)},
      {{"aminmax"}, aminmax},
      {{"count_nonzero"}, count_nonzero},
      {{"argmax"}, extremum(Reduction::kMaximum, kPosition)},
      {{"argmin"}, extremum(Reduction::kMinimum, kPosition)},
      {{"max.dim"}, extremum(Reduction::kMaximum, kValue | kPosition)},
      {{"min.dim"}, extremum(Reduction::kMinimum, kValue | kPosition)},
      {{"var", "var_mean"}, spread(false)},
      {{"std", "std_mean"}, spread(true)},
      {{"linalg_vector_norm"}, norm("ord")},
      {{"linalg_norm"}, linalg_norm},
      {{"norm"}, norm("p")},
      {{"logsumexp"}, logsumexp},
  };
}

}  // namespace stoker::compiler
