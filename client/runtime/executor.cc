#include "client/runtime/executor.h"

#include <algorithm>
#include <utility>

#include "client/runtime/frame.h"
#include "client/runtime/step_effects.h"
#include "client/runtime/tensors.h"

namespace stoker::client {

using artifact::Program;

Executor::Executor(const artifact::Variant& variant, const Backend& backend, KernelSet& kernels,
                   ErrorWords& error_words)
    : variant_(variant), device_(backend.torch_device()), backend_(&backend), kernels_(&kernels) {
  main_ = resolve(variant.plan, &error_words);
  arena_.emplace(variant.plan, size_table_);
  const auto steps = std::span(variant.plan.steps).subspan(variant.plan.setup_steps);
  only_queues_work_ = !steps.empty() && std::ranges::all_of(steps, only_queues_work);
}

Executor::Executor(const artifact::Variant& variant, c10::Device device, Precision precision)
    : variant_(variant), device_(device), precision_(precision) {
  main_ = resolve(variant.graph, nullptr);
}

Executor::~Executor() = default;

Block Executor::resolve(const Program& program, ErrorWords* error_words) {
  Block block{.program = &program, .steps = std::vector<Block::Step>(program.steps.size())};
  for (const std::optional<Lifetime>& lifetime : lifetimes_in(program)) {
    const auto id = static_cast<artifact::BufferId>(block.buffers.size());
    const artifact::Buffer& buffer = program.buffers[id];
    block.buffers.push_back({scalar_type_of(buffer.type.dtype), size_table_.add(buffer.type.shape),
                             size_table_.add(buffer.strides)});
    if (lifetime && lifetime->last < block.steps.size()) {
      block.steps[lifetime->last].released.push_back(id);
    }
  }
  for (size_t i = 0; i < program.steps.size(); ++i) {
    try {
      resolve(program.steps[i], program, error_words, block.steps[i]);
    } catch (const std::exception&) {
      rethrow_with(describe_step(variant_, program.steps[i]));
    }
  }
  return block;
}

void Executor::resolve(const artifact::Step& source, const Program& program,
                       ErrorWords* error_words, Block::Step& step) {
  if (const auto* call = std::get_if<artifact::Call>(&source)) {
    // It asserts the CPU's device, strides and types, none of which need hold here.
    if (call->op == "aten._assert_tensor_metadata.default") return;
    if (!backend_) {
      step.call.emplace(eager_form(*call, program, precision_), device_);
      return;
    }
    if (backend_->simulated()) backend_->require_cuda_has(*call, program);
    step.call.emplace(*call, device_).require_known_effects();
  } else if (const auto* launch = std::get_if<artifact::Launch>(&source)) {
    if (!backend_) throw Error("a graph launches a kernel: the bundle is damaged");
    if (has_error_word(*launch)) {
      step.error_word = error_words->claim(describe_step(variant_, source));
    }
    for (const artifact::KernelChoice& choice : launch->choices) {
      step.launchers.emplace_back(choice, *kernels_, size_table_);
    }
  } else if (const auto* branch = std::get_if<artifact::Branch>(&source)) {
    for (const Program& arm : branch->arms) step.arms.push_back(resolve(arm, error_words));
  }
}

Sizes Executor::prepare_setup() const {
  const size_t symbols = variant_.signature.symbols.size();
  Sizes sizes(size_table_, variant_.signature,
              {.symbols = std::vector<int64_t>(symbols), .bound = std::vector<bool>(symbols)});
  const Program& plan = variant_.plan;
  kernels_->prepare_simulation(std::span(plan.steps).first(plan.setup_steps), sizes);
  return sizes;
}

ShapePlan Executor::prepare_calls(artifact::Selection selection) const {
  Sizes sizes(size_table_, variant_.signature, std::move(selection));
  sizes.evaluate_ahead();
  const Program& plan = variant_.plan;
  kernels_->prepare_simulation(std::span(plan.steps).subspan(plan.setup_steps), sizes);
  const bool can_be_captured =
      only_queues_work_ && std::ranges::all_of(main_.buffers, [&](const Block::Buffer& buffer) {
        return sizes.knows(buffer.shape);
      });
  return {.sizes = sizes, .arena = arena_->plan(sizes), .can_be_captured = can_be_captured};
}

std::vector<Value> Executor::run(std::vector<DeviceTensor> parameters,
                                 artifact::Selection selection) const {
  Sizes sizes(size_table_, variant_.signature, std::move(selection));
  return Frame(*this, main_, sizes, nullptr).run_whole(std::move(parameters));
}

c10::ScalarType widen(c10::ScalarType type) {
  if (isComplexType(type)) return c10::kComplexDouble;
  return isFloatingType(type) ? c10::kDouble : type;
}

}  // namespace stoker::client
