#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compiler/folding/rewriter.h"

namespace stoker::compiler {

// Who reads each value of a computation, and which values are the same on every call.
class Usage {
 public:
  explicit Usage(const Computation& computation);

  // Whether an output, a write or a step with effects needs the value.
  const std::vector<bool>& live() const { return live_; }
  // Whether it is one of those itself.
  bool is_root(ValueId id) const { return users_[id].contains(root_); }
  std::optional<ValueId> only_user(ValueId id) const;
  // Whether it or a view of it is a root, or is read by a step of which `picks` holds.
  bool is_handed_out(ValueId id, bool (*picks)(const artifact::Step&)) const;

  // Whether it depends on no input, state, dynamic size or effect.
  bool is_fixed(ValueId id) const { return fixed_[id]; }
  // Whether a fixed value is small, or no larger than the weights that nothing else is made of.
  bool is_worth_its_memory(ValueId id) const;
  // The same for a fixed value of its size that `users` would read in its place.
  bool can_be_replaced(ValueId id, const std::set<ValueId>& users) const;

 private:
  void find_users(const Outcome& outcome);
  void weigh_sources();

  const TensorGraph& graph_;
  ValueId root_;  // a user that stands for the world outside
  std::vector<bool> fixed_;
  std::vector<bool> live_;
  std::vector<std::set<ValueId>> users_;
  std::vector<double> own_weight_bytes_;
};

}  // namespace stoker::compiler
