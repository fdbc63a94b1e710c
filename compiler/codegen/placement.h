#pragma once

#include <vector>

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

// A thread alternates between work that it does once and a pass over its steps, and each
// reduction's result starts a new round of that. This says which instructions go where.
class Placement {
 public:
  struct Section {
    std::vector<int> instructions;
    std::vector<int> reductions;  // that a pass accumulates for
    std::vector<const Store*> stores;

    bool empty() const { return instructions.empty() && reductions.empty() && stores.empty(); }
  };
  struct Round {
    Section once;
    // The pass's loads, in a loop of their own. No compiler would move them above the branches of
    // an earlier step.
    Section fetch;
    Section pass;

    bool has_pass() const { return !pass.empty(); }
  };

  explicit Placement(const ScheduledNest& scheduled);

  const std::vector<Round>& rounds() const { return rounds_; }
  bool varies_by_lane(int instruction) const { return facts_[instruction].by_lane; }
  bool varies_by_lane(const Expr& expr) const { return facts_of(expr).by_lane; }
  bool varies_by_step(int instruction) const { return facts_[instruction].by_step; }
  // Used after the section that computes it.
  bool outlives_section(int instruction) const { return uses_[instruction].outlives; }
  // In how many sections it is computed.
  int repeats(int instruction) const { return uses_[instruction].repeats; }
  // The most that are in use between two sections, for each step.
  int registers_per_step() const;

 private:
  struct Facts {
    bool by_lane = false;
    bool by_step = false;
    size_t round = 0;  // the first in which it can be computed

    void merge(const Facts& other);
  };
  // Sections are numbered in the order in which they run.
  struct Use {
    int computed_in = -1;
    int last_used_in = -1;
    int repeats = 0;
    bool outlives = false;
  };

  Facts facts_of(const Expr& expr) const;
  std::vector<int> roots_of(const Section& section) const;
  Section& section_at(int number);
  bool is_available(int instruction, int user) const;
  bool is_worth_fetching(int instruction) const;
  void fetch_loads_under(int instruction, int fetch, std::vector<bool>& seen);
  void need(int instruction, int user);

  const ScheduledNest& scheduled_;
  std::vector<Facts> facts_;
  std::vector<std::vector<int>> inputs_;  // operands, and the lookups in expressions
  std::vector<Use> uses_;
  std::vector<Round> rounds_;
};

}  // namespace stoker::compiler
