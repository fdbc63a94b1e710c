#include "compiler/capture/tracer/fitting.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>

namespace stoker::compiler {
namespace {

using artifact::Expr;
// One integer's value in each sample.
using Column = std::vector<int64_t>;

constexpr int64_t kMaxValue = int64_t{1} << 30;  // so that no product overflows
constexpr int64_t kMaxDivisor = 64;

bool is_constant(const Column& column) {
  return std::ranges::adjacent_find(column, std::not_equal_to()) == column.end();
}

// Builds each formula from earlier ones, as a model computes each size from earlier ones.
class Fitter {
 public:
  explicit Fitter(std::span<const Sample* const> samples) : samples_(samples) {
    for (size_t id = 0; id < samples.front()->point.size(); ++id) {
      Column column;
      for (const Sample* sample : samples) column.push_back(sample->point[id]);
      if (!is_constant(column)) learn(std::move(column), Expr::symbol(static_cast<int>(id)));
    }
  }

  std::optional<Expr> formula_for(size_t position) {
    Column column;
    for (const Sample* sample : samples_) column.push_back(sample->numbers[position]);
    if (is_constant(column)) return column.front();
    if (const auto found = formulas_.find(column); found != formulas_.end()) return found->second;
    if (std::ranges::min(column) < -kMaxValue || std::ranges::max(column) > kMaxValue) return {};
    std::optional<Expr> formula = search(column);
    if (formula) learn(std::move(column), *formula);
    return formula;
  }

 private:
  using Known = std::pair<const Column, Expr>;

  void learn(Column column, Expr formula) {
    const auto [entry, is_new] = formulas_.emplace(std::move(column), std::move(formula));
    if (is_new) known_.push_back(&*entry);
  }

  // The simplest forms come first, since they are the likeliest to hold at the next point too.
  std::optional<Expr> search(const Column& wanted) const {
    for (const bool with_offset : {false, true}) {
      for (const Known* a : known_) {
        const auto value = [&](size_t i) { return a->first[i]; };
        if (const auto line = fit_line(wanted, value, with_offset)) return line->of(a->second);
      }
      for (size_t n = 0; n < known_.size(); ++n) {
        for (const Known* b : std::span(known_).first(n + 1)) {
          if (auto formula = combine(wanted, *known_[n], *b, with_offset)) return formula;
        }
      }
    }
    for (const Known* a : known_) {
      if (auto formula = clamp_or_divide(wanted, *a)) return formula;
    }
    return std::nullopt;
  }

  struct Line {
    int64_t slope;
    int64_t offset;

    Expr of(const Expr& x) const { return x * slope + offset; }
  };

  static std::optional<Line> fit_line(const Column& wanted, const auto& x, bool with_offset) {
    size_t other = 1;
    while (other < wanted.size() && x(other) == x(0)) ++other;
    if (other == wanted.size()) return std::nullopt;
    const int64_t slope = (wanted[other] - wanted[0]) / (x(other) - x(0));
    const __int128 offset = wanted[0] - __int128{slope} * x(0);
    if (offset < -kMaxValue || offset > kMaxValue || (offset != 0 && !with_offset)) return {};
    if (!matches(wanted, [&](size_t i) { return __int128{slope} * x(i) + offset; })) return {};
    return Line{slope, static_cast<int64_t>(offset)};
  }

  static std::optional<Expr> combine(const Column& wanted, const Known& a, const Known& b,
                                     bool with_offset) {
    const auto with = [&](const auto& operation) -> std::optional<Expr> {
      const auto value = [&](size_t i) { return operation(a.first[i], b.first[i]); };
      const std::optional<Line> line = fit_line(wanted, value, with_offset);
      return line ? std::optional(line->of(operation(a.second, b.second))) : std::nullopt;
    };
    if (auto formula = with(std::multiplies())) return formula;
    if (auto formula = with(std::plus())) return formula;
    return with(std::minus());
  }

  // What slices, convolutions and pooling do to a size.
  static std::optional<Expr> clamp_or_divide(const Column& wanted, const Known& a) {
    const Column& x = a.first;
    for (const Expr::Op op : {Expr::Op::kMin, Expr::Op::kMax}) {
      const int64_t bound =
          op == Expr::Op::kMin ? std::ranges::max(wanted) : std::ranges::min(wanted);
      if (matches(wanted, [&](size_t i) { return Expr::fold(op, x[i], bound); })) {
        return Expr::apply(op, {a.second, bound});
      }
    }
    for (int64_t divisor = 2; divisor <= kMaxDivisor; ++divisor) {
      int64_t low = INT64_MIN;
      int64_t high = INT64_MAX;
      for (size_t i = 0; i < x.size() && low <= high; ++i) {
        low = std::max(low, wanted[i] * divisor - x[i]);
        high = std::min(high, wanted[i] * divisor - x[i] + divisor - 1);
      }
      if (low > high) continue;
      const int64_t offset = std::clamp<int64_t>(0, low, high);
      if (std::abs(offset) <= 4 * divisor) return floor_div(a.second + offset, divisor);
    }
    return std::nullopt;
  }

  static bool matches(const Column& wanted, const auto& value) {
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (value(i) != wanted[i]) return false;
    }
    return true;
  }

  std::span<const Sample* const> samples_;
  std::map<Column, Expr> formulas_;
  std::vector<const Known*> known_;  // in the order that they were learnt
};

}  // namespace

std::optional<artifact::Program> fit(artifact::Program graph,
                                     std::span<const Sample* const> samples) {
  Fitter fitter(samples);
  size_t position = 0;
  bool fits = true;
  for_each_expr(graph, [&](Expr& number) {
    const std::optional<Expr> formula = fits ? fitter.formula_for(position++) : std::nullopt;
    fits = formula.has_value();
    number = formula.value_or(0);
  });
  return fits ? std::optional(std::move(graph)) : std::nullopt;
}

}  // namespace stoker::compiler
