#include "compiler/codegen/spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "artifact/error.h"
#include "compiler/graph/simplify.h"

namespace stoker::compiler {
namespace {

std::string long_literal(int64_t value) {
  return value == Interval::kLowest ? "(-9223372036854775807LL - 1)" : fmt::format("{}LL", value);
}

template <class T>
std::string real_literal(T value, std::string_view type, std::string_view suffix) {
  if (std::isnan(value)) return fmt::format("not_a_number<{}>()", type);
  std::string text = fmt::to_string(std::abs(value));
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  text = std::isinf(value) ? fmt::format("infinity<{}>()", type) : text.append(suffix);
  return std::signbit(value) ? "(-" + text + ")" : text;
}

bool is_negative(const Expr& size) { return size != 0 && size.terms().front().coefficient < 0; }

}  // namespace

std::string_view cuda_type(DType dtype) {
  constexpr std::string_view kNames[] = {"bool",  "unsigned char", "signed char", "short",
                                         "int",   "long long",     "Half",        "BFloat16",
                                         "float", "double"};
  ensure(is_fusible(dtype), "a kernel has a type that only ATen knows");
  return kNames[static_cast<int>(dtype)];
}

std::string cuda_literal(const primitive::Literal& literal, DType dtype) {
  const auto real = std::bit_cast<double>(literal.bits);
  if (dtype == DType::kFloat64) return real_literal(real, "double", "");
  if (dtype == DType::kFloat32) return real_literal(static_cast<float>(real), "float", "f");
  if (is_half(dtype)) {
    return fmt::format("{}({})", cuda_type(dtype), cuda_literal(literal, DType::kFloat32));
  }
  if (dtype == DType::kBool) return literal.bits != 0 ? "true" : "false";
  if (dtype == DType::kInt64) return long_literal(literal.bits);
  return fmt::format("({}){}", cuda_type(dtype), long_literal(literal.bits));
}

std::string IndexPrinter::print_size(const Expr& size) {
  if (!size.as_constant()) return parameters_.size(size);
  return parameters_.wide_indices() ? long_literal(size.constant_term())
                                    : std::to_string(size.constant_term());
}

std::string IndexPrinter::print(const Expr& expr) {
  const LinearForm form = linear_form(expr);
  if (form.terms.empty()) return print_size(expr);
  std::string text;
  const auto append = [&](const Expr& factor, std::string product) {
    const Expr magnitude = is_negative(factor) ? -factor : factor;
    if (magnitude != 1 || product.empty())
      product += (product.empty() ? "" : " * ") + print_size(magnitude);
    const std::string_view sign = is_negative(factor) ? " - " : " + ";
    text += std::string(text.empty() ? (is_negative(factor) ? "-" : "") : sign) + product;
  };
  for (const auto& [factor, part] : form.terms) {
    std::string product;
    for (const Expr::Atom& atom : part.terms().front().factors) {
      product += (product.empty() ? "" : " * ") + print(atom);
    }
    append(factor, std::move(product));
  }
  if (form.base != 0) append(form.base, "");
  return text;
}

std::string IndexPrinter::print_comparison(const Expr& difference, std::string_view relation,
                                           std::string_view mirrored) {
  const LinearForm form = linear_form(difference);
  const bool mirror = is_negative(form.terms.front().factor);
  const Expr sign = mirror ? -1 : 1;
  const std::string left = print((difference - form.base) * sign);
  return fmt::format("({} {} {})", left, mirror ? mirrored : relation, print(-form.base * sign));
}

std::string IndexPrinter::print_division(const Expr::Atom& atom) {
  const Expr& dividend = atom.operands.front();
  // A size of 0 can reach a division that is masked off.
  const Expr divisor = max(atom.operands.back(), 1);
  std::string arguments = print(dividend);
  arguments += ", " + print(simplify(divisor, ranges_));
  if (!divisor.as_constant()) {
    const int64_t highest = parameters_.wide_indices() ? Interval::kHighest : INT32_MAX;
    arguments += ", " + print_size(floor_div(highest, divisor));
  }
  return fmt::format("{}{}({})", ranges_.proves_non_negative(dividend) ? "" : "floor_",
                     atom.op == Expr::Op::kFloorDiv ? "quotient" : "modulo", arguments);
}

std::string IndexPrinter::print(const Expr::Atom& atom) {
  using Op = Expr::Op;
  if (atom.op == Op::kSymbol) return name_of_(atom.symbol);
  const Expr& a = atom.operands.front();
  if (atom.op == Op::kIsZero) return print_comparison(a, "==", "==");
  if (atom.op == Op::kIsNonZero) return print_comparison(a, "!=", "!=");
  if (atom.op == Op::kIsNonNegative) return print_comparison(a, ">=", "<=");

  if (atom.op == Op::kFloorDiv || atom.op == Op::kMod) return print_division(atom);

  const std::string left = print(a);
  const Expr& b = atom.operands.back();
  if (atom.op == Op::kMin || atom.op == Op::kMax) {
    return fmt::format("{}<{}>({}, {})", atom.op == Op::kMin ? "minimum" : "maximum", type(), left,
                       print(b));
  }
  return fmt::format("({} {} {})", left, atom.op == Op::kAnd ? "&&" : "||", print(b));
}

}  // namespace stoker::compiler
