#include "compiler/codegen/index_width.h"

#include <algorithm>

#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

// Leaves room for the threads of the last block, which count past the end.
constexpr int64_t kLimit = (int64_t{1} << 31) - (1 << 16);

class Magnitudes {
 public:
  explicit Magnitudes(const Ranges& ranges) : ranges_(ranges) {}

  // At least |expr|, and at least each partial sum and product in it.
  Expr of(const Expr& expr) {
    const LinearForm form = linear_form(expr);
    Expr total = absolute(form.base);
    for (const auto& [factor, part] : form.terms) {
      Expr value = absolute(factor);
      for (const Expr::Atom& atom : part.terms().front().factors) value = value * of(atom);
      total = total + value;
    }
    note(total);
    return total;
  }

  Expr condition() const {
    Expr all = too_large_ ? 0 : 1;
    for (const Expr& peak : peaks_) all = both(all, simplify(less(peak, kLimit), ranges_));
    return all;
  }

 private:
  Expr absolute(const Expr& size) {
    // Stopping here also keeps the products of such numbers from overflowing.
    if (size.as_constant() && (size.constant_term() > kLimit || size.constant_term() < -kLimit)) {
      too_large_ = true;
      return 1;
    }
    return simplify(max(size, -size), ranges_);
  }

  Expr of(const Expr::Atom& atom) {
    using Op = Expr::Op;
    if (atom.op == Op::kSymbol) return ranges_.extent(atom.symbol);
    const Expr a = of(atom.operands.front());
    if (atom.operands.size() == 1) return 1;
    const Expr b = of(atom.operands.back());
    if (atom.op == Op::kFloorDiv) return simplify(floor_div(a, max(b, 1)), ranges_) + 1;
    if (atom.op == Op::kMod) return b;
    return atom.op == Op::kMin || atom.op == Op::kMax ? simplify(max(a, b), ranges_) : 1;
  }

  void note(const Expr& magnitude) {
    const auto covers = [this](const Expr& a, const Expr& b) {
      return ranges_.proves_non_negative(a - b);
    };
    if (ranges_.bounds(magnitude).high < kLimit) return;
    if (std::ranges::any_of(peaks_, [&](const Expr& peak) { return covers(peak, magnitude); }))
      return;
    std::erase_if(peaks_, [&](const Expr& peak) { return covers(magnitude, peak); });
    peaks_.push_back(magnitude);
  }

  const Ranges& ranges_;
  std::vector<Expr> peaks_;
  bool too_large_ = false;
};

}  // namespace

Expr fits_32_bits(ScheduledKernel kernel) {
  Expr condition = 1;
  for (auto& [nest, schedule, ranges] : kernel.phases) {
    Magnitudes magnitudes(ranges);
    for (const Expr& extent : {kernel.blocks, nest.rows, nest.columns}) magnitudes.of(extent);
    nest.for_each_expr([&](const Expr& expr) { magnitudes.of(expr); });
    condition = both(condition, magnitudes.condition());
  }
  return condition;
}

}  // namespace stoker::compiler
