#include "compiler/fusion/loop_nest.h"

#include <algorithm>

#include "artifact/overloaded.h"

namespace stoker::compiler {

std::vector<Expr*> exprs_of(Instruction& instruction) {
  using Exprs = std::vector<Expr*>;
  return std::visit(Overloaded{
                        [](primitive::IndexValue& op) { return Exprs{&op.value}; },
                        [](primitive::Choose& op) { return Exprs{&op.condition}; },
                        [](loop::Load& op) { return Exprs{&op.offset, &op.mask}; },
                        [](loop::CheckedIndex& op) { return Exprs{&op.lookup.bound, &op.mask}; },
                        [](loop::CheckedDivisor& op) { return Exprs{&op.mask}; },
                        [](auto&) { return Exprs{}; },
                    },
                    instruction.op);
}

bool LoopNest::has_reduction() const {
  return std::ranges::any_of(body, &Instruction::is_reduction);
}

std::vector<Access> LoopNest::accesses() const {
  std::vector<Access> found;
  for (int number = 0; number < std::ssize(body); ++number) {
    if (const auto* load = body[number].as<loop::Load>()) {
      found.push_back({load->source, &load->offset, body[number].dtype, number});
    }
  }
  for (const Store& store : stores) {
    found.push_back({store.target, &store.offset, body[store.value].dtype});
  }
  return found;
}

Ranges LoopNest::ranges(Ranges sizes) const {
  sizes.set_extent(kRow, rows);
  sizes.set_extent(kColumn, columns);
  for (size_t number = 0; number < body.size(); ++number) {
    if (const auto* checked = body[number].as<loop::CheckedIndex>()) {
      sizes.set_extent(*lookup(number).as_symbol(), checked->lookup.bound + 1);
    }
  }
  return sizes;
}

void LoopNest::for_each_expr(const std::function<void(Expr&)>& visit) {
  for (Instruction& instruction : body) {
    for (Expr* expr : exprs_of(instruction)) visit(*expr);
  }
  for (Store& store : stores) {
    visit(store.offset);
    visit(store.mask);
  }
}

}  // namespace stoker::compiler
