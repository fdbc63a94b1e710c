#include "client/runtime/parameters.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <set>
#include <utility>

#include "client/runtime/setup.h"
#include "client/runtime/step_effects.h"
#include "client/runtime/tensors.h"
#include "client/runtime/weights.h"

namespace stoker::client {
namespace {

using artifact::BufferId;
using artifact::Variant;

// By position.
std::vector<bool> weights_in_use(const artifact::Bundle& bundle) {
  std::vector<bool> used(bundle.variants.front().signature.weights.size());
  for (const Variant& variant : bundle.variants) {
    const std::vector<std::optional<Lifetime>> lifetimes = lifetimes_in(variant.plan);
    for (size_t i = 0; i < used.size(); ++i) {
      if (lifetimes.at(first_stored(variant) + i)) used[i] = true;
    }
  }
  return used;
}

}  // namespace

// A weight goes to the device when a step first names it, and leaves after the last unless calls
// use it too. So loading needs little more memory than the model keeps.
class Parameters::Loader {
 public:
  Loader(Parameters& result, const artifact::Bundle& bundle, const TensorMap& weights,
         const Backend& backend)
      : result_(result), backend_(backend) {
    const std::set<size_t> state = state_of(bundle);
    const artifact::Signature& signature = bundle.variants.front().signature;
    for (at::Tensor& weight : find_weights(signature, weights_in_use(bundle), weights)) {
      sources_.push_back(
          {.weight = std::move(weight), .is_state = state.contains(sources_.size())});
    }
    for (const Variant& variant : bundle.variants) number_parameters(variant, state);
    ValueNumbers values(static_cast<int>(sources_.size()));
    for (size_t i = 0; i < numbers_.size(); ++i) {
      values.follow_setup(bundle.variants[i].plan, numbers_[i]);
      const std::vector<bool>& kept = kept_.emplace_back(kept_after_setup(bundle.variants[i]));
      for (size_t buffer = 0; buffer < kept.size(); ++buffer) {
        if (kept[buffer]) lasting_.insert(numbers_[i][buffer]);
      }
    }
  }

  LentTensors load(size_t variant, const Executor& executor, StreamHandle stream) {
    run_setup(variant, executor, stream);
    LentTensors lent(kept_[variant].size());
    for (size_t buffer = 0; buffer < lent.size(); ++buffer) {
      if (kept_[variant][buffer]) lent[buffer] = &resident(numbers_[variant][buffer]).tensor;
    }
    return lent;
  }

 private:
  // A weight or a constant. Its number is its place among the sources.
  struct Source {
    at::Tensor weight;
    const artifact::Constant* constant = nullptr;
    bool is_state = false;

    at::Tensor tensor() const { return constant ? tensor_from(*constant) : weight; }
  };

  // Equal constants are one value. State is known by its position, since it will not stay equal.
  void number_parameters(const Variant& variant, const std::set<size_t>& state) {
    std::vector<int>& numbers =
        numbers_.emplace_back(variant.plan.buffers.size(), ValueNumbers::kNone);
    const BufferId first = first_stored(variant);
    size_t position = 0;
    for (; position < variant.signature.weights.size(); ++position) {
      numbers[first + position] = static_cast<int>(position);
    }
    for (const artifact::Constant& constant : variant.signature.constants) {
      const bool is_state = state.contains(position);
      std::vector<int>& candidates = is_state ? state_at_[position] : constants_[constant.bytes];
      auto same = std::ranges::find_if(
          candidates, [&](int number) { return *sources_[number].constant == constant; });
      if (same == candidates.end()) {
        if (is_state && !candidates.empty()) throw Error("its variants disagree about their state");
        same = candidates.insert(same, static_cast<int>(sources_.size()));
        sources_.push_back({.constant = &constant, .is_state = is_state});
      }
      numbers[first + position++] = *same;
    }
  }

  void run_setup(size_t variant, const Executor& executor, StreamHandle stream) {
    const artifact::Program& plan = executor.variant().plan;
    const std::vector<int>& numbers = numbers_[variant];
    std::vector<bool> wanted = kept_[variant];
    for (BufferId buffer = 0; buffer < std::ssize(wanted); ++buffer) {
      if (buffer < plan.parameter_count || result_.resident_.contains(numbers[buffer])) {
        wanted[buffer] = false;
      }
    }
    const std::vector<bool> needed = steps_that_make(plan, wanted);
    Sizes sizes = executor.prepare_setup();
    Frame frame(executor, sizes, stream);
    for (size_t step = 0; step < needed.size(); ++step) {
      if (needed[step]) {
        for_each_buffer(plan.steps[step], [&](BufferId buffer) {
          if (buffer < plan.parameter_count && !frame.has(buffer)) {
            frame.give(buffer, for_setup(numbers[buffer]));
          }
        });
        frame.run_step(step);
      }
      frame.release_after(step);
    }
    for (BufferId buffer = 0; buffer < std::ssize(wanted); ++buffer) {
      if (wanted[buffer]) result_.resident_.emplace(numbers[buffer], frame.owned(buffer));
    }
  }

  // Setup only reads it, so one that is on the device already needs no copy.
  DeviceTensor for_setup(int number) {
    if (lasting_.contains(number)) return resident(number);
    const at::Tensor source = sources_[number].tensor();
    return backend_.conform(source, c10::contiguous_strides(source.sizes()));
  }

  const DeviceTensor& resident(int number) {
    DeviceTensor& placed = result_.resident_[number];
    if (placed.tensor.defined()) return placed;
    if (number < 0 || number >= std::ssize(sources_)) {
      throw Error("a setup step names a buffer that none writes: the bundle is damaged");
    }
    const at::Tensor source = sources_[number].tensor();
    placed = backend_.copy(source, c10::contiguous_strides(source.sizes()));
    if (sources_[number].is_state)
      result_.state_.push_back({placed.tensor, on_host(source).clone()});
    return placed;
  }

  Parameters& result_;
  const Backend& backend_;
  std::vector<Source> sources_;
  std::map<std::string_view, std::vector<int>> constants_;  // by their bytes
  std::map<size_t, std::vector<int>> state_at_;
  std::vector<std::vector<int>> numbers_;  // these two by variant, then buffer
  std::vector<std::vector<bool>> kept_;
  std::set<int> lasting_;  // what some variant keeps
};

Parameters::Parameters(const artifact::Bundle& bundle, const TensorMap& weights,
                       const Backend& backend, const std::deque<Executor>& executors,
                       StreamHandle stream) {
  Loader loader(*this, bundle, weights, backend);
  for (const Executor& executor : executors) {
    by_variant_.push_back(loader.load(by_variant_.size(), executor, stream));
  }
}

size_t Parameters::resident_bytes() const {
  size_t bytes = 0;
  for (const auto& [number, value] : resident_) bytes += value.tensor.nbytes();
  return bytes;
}

void Parameters::reset_state(const Backend& backend) const {
  for (const State& state : state_) backend.copy_into(state.live, state.initial);
}

}  // namespace stoker::client
