#include <array>

#include "artifact/error.h"
#include "artifact/expr_text.h"
#include "artifact/file.h"
#include "tests/fuzz/target.h"

namespace stoker::fuzz {
namespace {

using artifact::Expr;

constexpr std::array<int64_t, 3> kValues = {7, -3, 12};

std::vector<std::string> seeds() {
  return {"2*s0 + (s1 - 1) // 2",
          "max(s0, 3) % s2 == 0 and not 2 <= s1 < 8",
          "math.ceil(L['x'].size()[0] / 4) if s1 != 1 else s2 ** 2",
          "FloorDiv(Add(Symbol('s0', integer=True), Integer(-1)), Integer(2))",
          "TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s2'))))",
          "int(0.7 * s0 + s2 / s0) >= round(math.sqrt(s2) ** 1.1e-01)",
          "Piecewise(ExprCondPair(s0, Equality(s1, Integer(1))), ExprCondPair(s2, true))"};
}

std::string mutate(const std::string& input, Mutator& mutator) {
  return mutator.one_in(8) ? mutator.bytes(input) : mutator.expression(input);
}

artifact::SymbolId symbol_of(std::string_view name) {
  return name.empty() ? 0 : static_cast<unsigned char>(name.back()) % 3;
}

// Simplifying with symbols must agree with folding numbers, and with a trip through the printer.
void read(const std::filesystem::path& input) {
  const std::string text = artifact::read_file(input);
  const Expr expr = artifact::parse_expr(
      text, [](std::string_view name) { return Expr::symbol(symbol_of(name)); });
  const int64_t value = expr.evaluate(kValues);
  const Expr folded =
      artifact::parse_expr(text, [](std::string_view name) { return kValues[symbol_of(name)]; });
  // Constants stay exact fractions where symbols must be floats, and the two part beyond 2**53.
  const bool has_floats = to_string(expr).find("float64") != std::string::npos;
  ensure(has_floats || folded == value, "simplifying changed a value");
  ensure(artifact::parse_expr(to_string(expr)).evaluate(kValues) == value,
         "printing changed a value");
}

}  // namespace

Target expression_target() { return {"expression", seeds, mutate, read}; }

}  // namespace stoker::fuzz
