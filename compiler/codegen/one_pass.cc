#include "compiler/codegen/one_pass.h"

#include <algorithm>
#include <bit>

namespace stoker::compiler {
namespace {

using Of = loop::CenteredSum::Of;

class Matcher {
 public:
  explicit Matcher(const std::vector<Instruction>& body) : body_(body) {}

  std::optional<Instruction> centered_form(int number) const {
    if (!is_reduction(number, Reduction::kSum) || !is_float(body_[number].dtype)) return {};
    int term = body_[number].operands[0];
    Of kind = Of::kDifferences;
    if (is(term, scalar::kExp)) {
      kind = Of::kExponentials;
    } else if (is(term, scalar::kMultiply) && operand(term, 0) == operand(term, 1)) {
      kind = Of::kSquares;
    }
    if (kind != Of::kDifferences) term = operand(term, 0);
    if (!is(term, scalar::kSubtract)) return std::nullopt;

    // With these centers alone do infinities give what they would in two passes.
    const int x = operand(term, 0);
    const int center = operand(term, 1);
    if (kind == Of::kExponentials ? !is_maximum_of(center, x) : !is_mean_of(center, x)) return {};
    return Instruction{loop::CenteredSum{kind}, body_[number].dtype, {x, center}};
  }

 private:
  int operand(int number, int position) const { return body_[number].operands[position]; }

  bool is(int number, const ScalarOp& op) const {
    const auto* pointwise = body_[number].as<primitive::Pointwise>();
    return pointwise && pointwise->op == op;
  }

  bool is_reduction(int number, Reduction kind) const {
    const auto* reduce = body_[number].as<primitive::Reduce>();
    return reduce && reduce->reduction == kind;
  }

  // Or, as in logsumexp, the maximum with a constant in place of an infinity.
  bool is_maximum_of(int center, int x) const {
    if (is(center, scalar::kWhere) && body_[operand(center, 1)].as<primitive::Literal>() &&
        is_per_row(operand(center, 0))) {
      center = operand(center, 2);
    }
    return is_reduction(center, Reduction::kMaximum) && operand(center, 0) == x;
  }

  bool is_per_row(int number) const {
    const Instruction& instruction = body_[number];
    if (instruction.is_reduction() || instruction.as<primitive::Literal>()) return true;
    return instruction.as<primitive::Pointwise>() &&
           std::ranges::all_of(instruction.operands, [&](int used) { return is_per_row(used); });
  }

  bool is_mean_of(int center, int x) const {
    if (!is(center, scalar::kDivide)) return false;
    const int total = operand(center, 0);
    return is_reduction(total, Reduction::kSum) && operand(total, 0) == x &&
           is_count(operand(center, 1));
  }

  bool is_count(int number) const {
    if (const auto* literal = body_[number].as<primitive::Literal>()) {
      return std::bit_cast<double>(literal->bits) > 0;
    }
    const auto* size =
        is(number, scalar::kCast) ? body_[operand(number, 0)].as<primitive::IndexValue>() : nullptr;
    return size && !has_variables(size->value);
  }

  const std::vector<Instruction>& body_;
};

}  // namespace

void gather_statistics_in_one_pass(LoopNest& nest) {
  for (int number = 0; number < std::ssize(nest.body); ++number) {
    if (std::optional<Instruction> centered = Matcher(nest.body).centered_form(number)) {
      nest.body[number] = *std::move(centered);
    }
  }
}

}  // namespace stoker::compiler
