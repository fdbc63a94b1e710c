#include "compiler/planning/setup_steps.h"

#include <algorithm>
#include <set>

namespace stoker::compiler {

using artifact::BufferId;
using artifact::Program;
using artifact::TensorRef;
using artifact::Variant;

Program parameters_after(const Program& setup) {
  Program program{.buffers = setup.buffers};
  program.buffers.resize(setup.parameter_count);
  for (const artifact::Argument& output : setup.outputs) {
    program.buffers.push_back(setup.buffers[output.as<TensorRef>()->buffer]);
  }
  program.parameter_count = static_cast<int>(program.buffers.size());
  return program;
}

Program prepend_setup(Program setup, Program call) {
  std::vector<BufferId> numbers;  // by buffer of `call`
  for (BufferId id = 0; id < std::ssize(call.buffers); ++id) {
    if (id < setup.parameter_count) {
      numbers.push_back(id);
      setup.buffers[id] = call.buffers[id];
    } else if (id < call.parameter_count) {
      numbers.push_back(setup.outputs[id - setup.parameter_count].as<TensorRef>()->buffer);
    } else {
      numbers.push_back(static_cast<BufferId>(setup.buffers.size()));
      setup.buffers.push_back(call.buffers[id]);
    }
  }
  const auto renumber = [&](BufferId id) { return numbers[id]; };
  setup.setup_steps = static_cast<int>(setup.steps.size());
  for (artifact::Step& step : call.steps) {
    rename_buffers(setup.steps.emplace_back(std::move(step)), renumber);
  }
  setup.outputs = std::move(call.outputs);
  for (artifact::Argument& output : setup.outputs) rename_buffers(output, renumber);
  return setup;
}

void keep_state_out_of_setup(std::span<Variant> variants) {
  std::set<int> state;  // counted from the first weight
  for (const Variant& variant : variants) {
    for (BufferId id = first_weight(variant); id < variant.plan.parameter_count; ++id) {
      if (variant.plan.buffers[id].mutated) state.insert(id - first_weight(variant));
    }
  }
  for (Variant& variant : variants) {
    Program& plan = variant.plan;
    bool reads_state = false;
    for (const artifact::Step& step : std::span(plan.steps).first(plan.setup_steps)) {
      for_each_buffer(step, [&](BufferId id) {
        reads_state |= id < plan.parameter_count && state.contains(id - first_weight(variant));
      });
    }
    if (reads_state) plan.setup_steps = 0;
  }
}

BufferId first_weight(const Variant& variant) {
  const size_t stored = variant.signature.weights.size() + variant.signature.constants.size();
  return variant.graph.parameter_count - static_cast<int>(stored);
}

}  // namespace stoker::compiler
