#include "client/runtime/setup.h"

#include <algorithm>
#include <utility>

#include "client/runtime/step_effects.h"

namespace stoker::client {
namespace {

using artifact::BufferId;
using artifact::Program;
using artifact::Variant;

bool has_sound_setup(const Variant& variant, const std::set<size_t>& state) {
  const Program& plan = variant.plan;
  const BufferId stored = first_stored(variant);
  std::vector<bool> named(plan.buffers.size());
  bool sound = true;
  for (int i = 0; i < plan.setup_steps; ++i) {
    for_each_buffer(plan.steps[i], [&](BufferId buffer) {
      named[buffer] = true;
      if (buffer < plan.parameter_count) {
        sound &= buffer >= stored && !state.contains(buffer - stored);
      }
    });
  }
  for (size_t i = plan.setup_steps; i < plan.steps.size(); ++i) {
    for_each_written(plan.steps[i], [&](BufferId buffer) { sound &= !named[buffer]; });
  }
  return sound;
}

void forget_origins(artifact::Step& step) {
  std::visit(
      [](auto& alternative) {
        if constexpr (requires { alternative.nodes; }) {
          alternative.nodes.clear();
        } else {
          alternative.node = 0;
        }
      },
      step);
}

}  // namespace

BufferId first_stored(const Variant& variant) {
  const artifact::Signature& signature = variant.signature;
  return variant.plan.parameter_count -
         static_cast<int>(signature.weights.size() + signature.constants.size());
}

std::set<size_t> state_of(const artifact::Bundle& bundle) {
  std::set<size_t> state;
  for (const Variant& variant : bundle.variants) {
    const BufferId stored = first_stored(variant);
    for (BufferId buffer = stored; buffer < variant.plan.parameter_count; ++buffer) {
      if (variant.plan.buffers[buffer].mutated) state.insert(buffer - stored);
    }
  }
  return state;
}

void keep_sound_setups(artifact::Bundle& bundle) {
  const std::set<size_t> state = state_of(bundle);
  for (Variant& variant : bundle.variants) {
    if (!has_sound_setup(variant, state)) variant.plan.setup_steps = 0;
  }
}

std::vector<bool> kept_after_setup(const Variant& variant) {
  const Program& plan = variant.plan;
  const size_t end = plan.setup_steps;
  const std::vector<std::optional<Lifetime>> lifetimes = lifetimes_in(plan);
  std::vector<bool> kept(plan.buffers.size());
  for (BufferId buffer = first_stored(variant); buffer < std::ssize(kept); ++buffer) {
    const std::optional<Lifetime>& lifetime = lifetimes[buffer];
    kept[buffer] = lifetime && lifetime->last >= end &&
                   (buffer < plan.parameter_count || lifetime->first < end);
  }
  return kept;
}

std::vector<bool> steps_that_make(const Program& plan, std::vector<bool> wanted) {
  std::vector<bool> needed(plan.setup_steps);
  for (size_t i = needed.size(); i-- > 0;) {
    bool writes = false;
    bool writes_wanted = false;
    for_each_written(plan.steps[i], [&](BufferId buffer) {
      writes = true;
      writes_wanted |= wanted[buffer];
    });
    needed[i] = writes_wanted || !writes;
    if (needed[i]) for_each_buffer(plan.steps[i], [&](BufferId buffer) { wanted[buffer] = true; });
  }
  return needed;
}

void ValueNumbers::follow_setup(const Program& plan, std::vector<int>& numbers) {
  for (int i = 0; i < plan.setup_steps; ++i) {
    Recipe recipe{.step = plan.steps[i], .first_result = next_};
    std::vector<BufferId> buffers;
    std::vector<int> operands;
    forget_origins(recipe.step);
    rename_buffers(recipe.step, [&](BufferId buffer) {
      const auto position = std::ranges::find(buffers, buffer) - buffers.begin();
      if (position == std::ssize(buffers)) {
        buffers.push_back(buffer);
        operands.push_back(numbers[buffer]);
        recipe.operands.push_back(plan.buffers[buffer]);
      }
      return static_cast<BufferId>(position);
    });

    std::vector<Recipe>& known = recipes_[operands];
    auto same = std::ranges::find_if(known, [&](const Recipe& other) {
      return other.step == recipe.step && other.operands == recipe.operands;
    });
    if (same == known.end()) {
      same = known.insert(same, std::move(recipe));
      next_ += static_cast<int>(buffers.size());
    }
    for_each_written(same->step, [&](BufferId position) {
      numbers[buffers[position]] = same->first_result + position;
    });
  }
}

}  // namespace stoker::client
