#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <vector>

#include "artifact/bundle.h"

// What to do about `Program::setup_steps`, worked out from the plans alone.
namespace stoker::client {

// The first of a variant's parameters that is a weight or a constant.
artifact::BufferId first_stored(const artifact::Variant& variant);

// The weights and constants that any variant writes, as positions from `first_stored`.
std::set<size_t> state_of(const artifact::Bundle& bundle);

// Leaves setup steps only where they are safe to run once: another variant may write a weight that
// this one takes as fixed. Elsewhere they run on every call, which is always right.
void keep_sound_setups(artifact::Bundle& bundle);

// By buffer: whether it has its value after setup, and later steps or outputs name it.
std::vector<bool> kept_after_setup(const artifact::Variant& variant);

// By setup step: whether the `wanted` buffers need it, or it is there for its checks alone.
std::vector<bool> steps_that_make(const artifact::Program& plan, std::vector<bool> wanted);

// Gives equal numbers to buffers that are computed by the same steps from the same values, so that
// variants can share them.
class ValueNumbers {
 public:
  static constexpr int kNone = -1;

  // Numbers below `first_free` are the caller's, for parameters.
  explicit ValueNumbers(int first_free) : next_(first_free) {}

  // Both by buffer. `numbers` has those of the parameters, and gets those of what setup makes.
  void follow_setup(const artifact::Program& plan, std::vector<int>& numbers);

 private:
  // A step with its operands numbered from 0. What it writes is numbered from `first_result`.
  struct Recipe {
    artifact::Step step;
    std::vector<artifact::Buffer> operands;
    int first_result;
  };

  std::map<std::vector<int>, std::vector<Recipe>> recipes_;  // by the numbers of the operands
  int next_;
};

}  // namespace stoker::client
