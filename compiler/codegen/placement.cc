#include "compiler/codegen/placement.h"

#include <algorithm>

namespace stoker::compiler {
namespace {

constexpr int kSectionsInARound = 3;
constexpr int kRegisterBytes = 4;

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
  by_step |= other.by_step;
  round = std::max(round, other.round);
}

Placement::Facts Placement::facts_of(const Expr& expr) const {
  const auto is_stepped = [this](SymbolId id) { return scheduled_.schedule.is_stepped(id); };
  Facts facts{.by_lane = expr.uses(kLane), .by_step = expr.any_symbol(is_stepped)};
  std::vector<int> lookups;
  add_lookups(expr, lookups);
  for (const int instruction : lookups) facts.merge(facts_[instruction]);
  return facts;
}

Placement::Placement(const ScheduledNest& scheduled)
    : scheduled_(scheduled), uses_(scheduled.nest.body.size()), rounds_(1) {
  const auto& [nest, schedule, ranges] = scheduled;
  for (Instruction instruction : nest.body) {
    Facts facts;
    std::vector<int>& inputs = inputs_.emplace_back(instruction.operands);
    for (const int operand : inputs) facts.merge(facts_[operand]);
    for (const Expr* expr : exprs_of(instruction)) {
      facts.merge(facts_of(*expr));
      add_lookups(*expr, inputs);
    }
    if (instruction.is_reduction()) {
      const size_t gathered_in = facts_[inputs.front()].round;
      rounds_[gathered_in].pass.reductions.push_back(static_cast<int>(facts_.size()));
      facts = {.by_lane = schedule.along == kRow && schedule.width > 1,
               .round = std::max(facts.round, gathered_in + 1)};
      inputs.erase(inputs.begin());  // the pass needs that one, not the result
      rounds_.resize(std::max(rounds_.size(), facts.round + 1));
    }
    facts_.push_back(facts);
  }

  for (const Store& store : nest.stores) {
    Facts facts = facts_of(store.offset);
    facts.merge(facts_of(store.mask));
    facts.merge(facts_[store.value]);
    Round& round = rounds_[facts.round];
    (facts.by_step || schedule.is_stepped(kRow) ? round.pass : round.once).stores.push_back(&store);
  }
  for (int once = 0; once < kSectionsInARound * std::ssize(rounds_); once += kSectionsInARound) {
    for (const int root : roots_of(section_at(once))) need(root, once);
    const std::vector<int> roots = roots_of(section_at(once + 2));
    std::vector<bool> seen(nest.body.size());
    for (const int root : roots) fetch_loads_under(root, once + 1, seen);
    for (const int root : roots) need(root, once + 2);
  }
  for (int number = 0; number < kSectionsInARound * std::ssize(rounds_); ++number) {
    std::ranges::sort(section_at(number).instructions);
  }
}

Placement::Section& Placement::section_at(int number) {
  Round& round = rounds_[number / kSectionsInARound];
  const int place = number % kSectionsInARound;
  return place == 0 ? round.once : place == 1 ? round.fetch : round.pass;
}

std::vector<int> Placement::roots_of(const Section& section) const {
  std::vector<int> roots;
  for (const int number : section.reductions) {
    roots.push_back(scheduled_.nest.body[number].operands.front());
  }
  for (const Store* store : section.stores) {
    roots.push_back(store->value);
    add_lookups(store->offset, roots);
    add_lookups(store->mask, roots);
  }
  return roots;
}

// A later pass takes a value from registers if the row is held there, and else computes it again.
bool Placement::is_available(int instruction, int user) const {
  const int earlier = uses_[instruction].computed_in;
  return earlier >= 0 && (!facts_[instruction].by_step || !scheduled_.schedule.streams ||
                          earlier / kSectionsInARound == user / kSectionsInARound);
}

// What all rows share comes from the cache, and is not worth the registers.
bool Placement::is_worth_fetching(int instruction) const {
  const auto& [nest, schedule, ranges] = scheduled_;
  const auto* load = nest.body[instruction].as<loop::Load>();
  if (!load || is_tile(load->source) || schedule.steps == 1) return false;
  return schedule.kind != Schedule::Kind::kRowReduction || nest.rows == 1 ||
         load->offset.uses(kRow) || !inputs_[instruction].empty();
}

void Placement::fetch_loads_under(int instruction, int fetch, std::vector<bool>& seen) {
  if (seen[instruction] || !facts_[instruction].by_step || is_available(instruction, fetch)) return;
  seen[instruction] = true;
  if (is_worth_fetching(instruction)) return need(instruction, fetch);
  for (const int input : inputs_[instruction]) fetch_loads_under(input, fetch, seen);
}

void Placement::need(int instruction, int user) {
  if (scheduled_.nest.body[instruction].as<primitive::Literal>()) return;
  Use& use = uses_[instruction];
  if (!is_available(instruction, user)) {
    const Facts& facts = facts_[instruction];
    use.computed_in = facts.by_step ? user : static_cast<int>(facts.round) * kSectionsInARound;
    ++use.repeats;
    section_at(use.computed_in).instructions.push_back(instruction);
    for (const int input : inputs_[instruction]) need(input, use.computed_in);
  }
  use.last_used_in = std::max(use.last_used_in, user);
  use.outlives |= use.computed_in != user;
}

int Placement::registers_per_step() const {
  std::vector<int> after_section(kSectionsInARound * rounds_.size());
  for (size_t number = 0; number < uses_.size(); ++number) {
    if (!facts_[number].by_step) continue;
    const int lanes = facts_[number].by_lane ? scheduled_.schedule.width : 1;
    const int bytes = lanes * size_of(scheduled_.nest.body[number].dtype);
    for (int n = uses_[number].computed_in; n < uses_[number].last_used_in; ++n) {
      after_section[n] += std::max(bytes / kRegisterBytes, 1);
    }
  }
  return std::ranges::max(after_section);
}

}  // namespace stoker::compiler
