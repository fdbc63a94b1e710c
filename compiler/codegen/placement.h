#pragma once

#include <vector>

#include "compiler/codegen/schedule.h"

namespace stoker::compiler {

// A kernel alternates between work that is done once for a row and a pass over the row's columns.
// Each reduction's result starts a new round. This says which instructions go where.
class Placement {
 public:
  struct Section {
    std::vector<int> instructions;
    std::vector<int> reductions;  // that a pass accumulates for
    std::vector<const Store*> stores;

    bool empty() const { return instructions.empty() && reductions.empty() && stores.empty(); }
  };
  struct Round {
    Section row;
    Section pass;
  };

  explicit Placement(const ScheduledNest& scheduled);

  const std::vector<Round>& rounds() const { return rounds_; }
  bool varies_by_lane(int instruction) const { return facts_[instruction].by_lane; }
  bool varies_by_lane(const Expr& expr) const { return facts_of(expr).by_lane; }
  bool varies_by_column(int instruction) const { return facts_[instruction].by_column; }
  // Used after the section that computes it.
  bool outlives_section(int instruction) const { return outlives_[instruction]; }

 private:
  struct Facts {
    bool by_lane = false;
    bool by_column = false;
    size_t round = 0;  // the first in which it can be computed

    void merge(const Facts& other);
  };

  Facts facts_of(const Expr& expr) const;
  std::vector<int> inputs_of(const Store& store) const;
  void need(int instruction, Section& section);

  const ScheduledNest& scheduled_;
  std::vector<Facts> facts_;
  std::vector<std::vector<int>> inputs_;  // operands, and the lookups in expressions
  std::vector<const Section*> computed_in_;
  std::vector<bool> outlives_;
  std::vector<Round> rounds_;
};

}  // namespace stoker::compiler
