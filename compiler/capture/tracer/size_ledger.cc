#include "compiler/capture/tracer/size_ledger.h"

#include <algorithm>

namespace stoker::compiler {

using artifact::Expr;

bool SizeLedger::decide(const Expr& condition) {
  const bool holds = value_of(condition) != 0;
  if (!condition.as_constant()) guards_.insert(holds ? condition : negation(condition));
  return holds;
}

void SizeLedger::tie(const Expr& a, const Expr& b) {
  if (a == b) return;
  decide(equal(a, b));
  is_narrow_ = true;
}

void SizeLedger::decide_if_degenerate(const artifact::Shape& shape) {
  for (const Expr& size : shape) {
    if (size.as_constant()) continue;
    const int64_t value = value_of(size);
    decide(value < 2 ? equal(size, value) : less_equal(2, size));
  }
}

int64_t SizeLedger::leak(const Expr& size, const std::string& how) {
  if (!size.as_constant()) {
    leaked_.insert(size);
    if (!first_leak_) first_leak_ = {how, CallStack::here()};
  }
  return value_of(size);
}

void SizeLedger::lose_track(const std::string& how) {
  if (!first_leak_) first_leak_ = {how, CallStack::here()};
  is_narrow_ = true;
}

void SizeLedger::recognize(artifact::Shape& sizes) const {
  for (const Expr& leaked : leaked_) {
    if (std::ranges::count(sizes, leaked) > 0) continue;
    const auto found = std::ranges::find(sizes, Expr(value_of(leaked)));
    if (found != sizes.end()) *found = leaked;
  }
}

}  // namespace stoker::compiler
