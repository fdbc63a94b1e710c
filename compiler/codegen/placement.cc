#include "compiler/codegen/placement.h"

#include <algorithm>

namespace stoker::compiler {
namespace {

void add_lookups(const Expr& expr, std::vector<int>& instructions) {
  std::set<SymbolId> symbols;
  expr.collect_symbols(symbols);
  for (const SymbolId id : symbols) {
    if (id >= kFirstLookup) instructions.push_back(id - kFirstLookup);
  }
}

}  // namespace

void Placement::Facts::merge(const Facts& other) {
  by_lane |= other.by_lane;
  by_column |= other.by_column;
  round = std::max(round, other.round);
}

Placement::Facts Placement::facts_of(const Expr& expr) const {
  Facts facts{.by_lane = expr.uses(kLane), .by_column = expr.uses(kColumn)};
  facts.by_column |= facts.by_lane && scheduled_.schedule.along == kColumn;
  std::vector<int> lookups;
  add_lookups(expr, lookups);
  for (const int instruction : lookups) facts.merge(facts_[instruction]);
  return facts;
}

std::vector<int> Placement::inputs_of(const Store& store) const {
  std::vector<int> inputs{store.value};
  add_lookups(store.offset, inputs);
  add_lookups(store.mask, inputs);
  return inputs;
}

Placement::Placement(const ScheduledNest& scheduled)
    : scheduled_(scheduled),
      computed_in_(scheduled.nest.body.size()),
      outlives_(scheduled.nest.body.size()) {
  const auto& [nest, schedule, ranges] = scheduled;
  size_t last_round = 0;
  for (Instruction instruction : nest.body) {
    Facts facts;
    std::vector<int>& inputs = inputs_.emplace_back(instruction.operands);
    for (const int operand : inputs) facts.merge(facts_[operand]);
    for (const Expr* expr : exprs_of(instruction)) {
      facts.merge(facts_of(*expr));
      add_lookups(*expr, inputs);
    }
    if (instruction.as<primitive::Reduce>()) {
      facts = {.by_lane = schedule.along == kRow && schedule.width > 1, .round = facts.round + 1};
    }
    last_round = std::max(last_round, facts.round);
    facts_.push_back(facts);
  }

  rounds_.resize(last_round + 1);
  for (const Store& store : nest.stores) {
    Facts facts = facts_of(store.offset);
    facts.merge(facts_[store.value]);
    Round& round = rounds_[facts.round];
    (facts.by_column ? round.pass : round.row).stores.push_back(&store);
  }
  for (int number = 0; number < std::ssize(nest.body); ++number) {
    if (nest.body[number].as<primitive::Reduce>()) {
      rounds_[facts_[number].round - 1].pass.reductions.push_back(number);
    }
  }
  for (Round& round : rounds_) {
    for (Section* section : {&round.row, &round.pass}) {
      for (const int reduction : section->reductions) need(inputs_[reduction][0], *section);
      for (const Store* store : section->stores) {
        for (const int input : inputs_of(*store)) need(input, *section);
      }
    }
  }
  for (Round& round : rounds_) {
    std::ranges::sort(round.row.instructions);
    std::ranges::sort(round.pass.instructions);
  }
}

// What varies by column is computed in the first pass that needs it. A later pass takes it from
// registers if the row is held there, and else computes it again.
void Placement::need(int instruction, Section& user) {
  const Instruction& code = scheduled_.nest.body[instruction];
  if (code.as<primitive::Literal>()) return;
  const Facts& facts = facts_[instruction];
  const Section* const earlier = computed_in_[instruction];
  if (earlier && (earlier == &user || !facts.by_column || scheduled_.schedule.held > 0)) {
    outlives_[instruction] = outlives_[instruction] || earlier != &user;
    return;
  }
  Section& home = facts.by_column ? user : rounds_[facts.round].row;
  computed_in_[instruction] = &home;
  outlives_[instruction] = &home != &user;
  home.instructions.push_back(instruction);
  if (code.as<primitive::Reduce>()) return;
  for (const int input : inputs_[instruction]) need(input, home);
}

}  // namespace stoker::compiler
