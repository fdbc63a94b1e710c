#include "compiler/planning/elide_copies.h"

#include <numeric>
#include <optional>

namespace stoker::compiler {
namespace {

using artifact::BufferId;

struct Copy {
  BufferId to;
  BufferId from;
};

std::optional<Copy> as_copy(const artifact::Step& step) {
  const auto* call = std::get_if<artifact::Call>(&step);
  if (!call || call->kind != artifact::Call::Kind::kCopy) return std::nullopt;
  const auto buffer = [&](int n) {
    return call->arguments[n].value.as<artifact::TensorRef>()->buffer;
  };
  return Copy{buffer(0), buffer(1)};
}

}  // namespace

void elide_copies(artifact::Program& plan) {
  const auto is_parameter = [&](BufferId id) { return id < plan.parameter_count; };
  const size_t end = plan.steps.size();
  std::vector<size_t> last_use(plan.buffers.size());
  // Where a buffer's last contents go: to the caller, or back into some parameters.
  std::vector<bool> returned(plan.buffers.size());
  std::vector<std::vector<BufferId>> written_back_to(plan.buffers.size());
  for (size_t index = 0; index < end; ++index) {
    const std::optional<Copy> copy = as_copy(plan.steps[index]);
    if (copy && is_parameter(copy->to)) {
      last_use[copy->from] = index;
      written_back_to[copy->from].push_back(copy->to);
    } else {
      for_each_buffer(plan.steps[index], [&](BufferId id) { last_use[id] = index; });
    }
  }
  for (const artifact::Argument& output : plan.outputs) {
    for_each_buffer(output, [&](BufferId id) {
      returned[id] = true;
      if (!is_parameter(id)) last_use[id] = end;  // a parameter is returned after its write-back
    });
  }

  std::vector<BufferId> home(plan.buffers.size());
  std::iota(home.begin(), home.end(), 0);
  const auto can_share = [&](BufferId to, BufferId from) {
    if (plan.buffers[to].strides != plan.buffers[from].strides) return false;
    if (!is_parameter(from)) return true;
    // A parameter's memory can be used only if a write-back will replace its contents anyway.
    return plan.buffers[from].mutated && !returned[to] &&
           (written_back_to[to].empty() || written_back_to[to] == std::vector{from});
  };
  std::vector<artifact::Step> steps;
  for (size_t index = 0; index < end; ++index) {
    artifact::Step& step = plan.steps[index];
    rename_buffers(step, [&](BufferId id) { return home[id]; });
    const std::optional<Copy> copy = as_copy(step);
    if (copy && copy->to == copy->from) continue;
    if (copy && !is_parameter(copy->to) && last_use[copy->from] == index &&
        can_share(copy->to, copy->from)) {
      home[copy->to] = copy->from;
      last_use[copy->from] = last_use[copy->to];
      continue;
    }
    steps.push_back(std::move(step));
  }
  plan.steps = std::move(steps);
  for (artifact::Argument& output : plan.outputs)
    rename_buffers(output, [&](BufferId id) { return home[id]; });
}

}  // namespace stoker::compiler
