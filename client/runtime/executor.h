#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <optional>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"
#include "client/runtime/backend.h"
#include "client/runtime/eager_form.h"
#include "client/runtime/error_words.h"
#include "client/runtime/kernel_set.h"
#include "client/runtime/launcher.h"
#include "client/runtime/operator_call.h"
#include "client/runtime/shape_cache.h"
#include "stoker/model.h"

namespace stoker::client {

// While it lives, operators on this thread record no gradients and no views, and ignore the
// caller's autocast: the program already says which types it computes in.
class InferenceScope {
  c10::NoGradGuard no_grad_;
  at::AutoDispatchBelowADInplaceOrView no_tracking_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
};

// A program, with what each of its steps and buffers was resolved to.
struct Block {
  struct Buffer {
    c10::ScalarType type;
    std::vector<SizeId> shape;
    std::vector<SizeId> strides;
  };
  struct Step {
    std::optional<OperatorCall> call;  // absent for a call that is skipped
    std::vector<Launcher> launchers;
    unsigned* error_word = nullptr;
    std::vector<Block> arms;
    std::vector<artifact::BufferId> released;  // nothing names them afterwards
  };

  const artifact::Program* program;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

// One of a variant's programs, with all that can be resolved before a call. It never changes, so
// threads can share it; a `Frame` is one run of it. What it is constructed from must outlive it.
class Executor {
 public:
  // The plan.
  Executor(const artifact::Variant& variant, const Backend& backend, KernelSet& kernels,
           ErrorWords& error_words);
  // The graph, on ATen alone and with eager's aliasing. `kFloat64` widens every floating type, and
  // expects parameters that `widen` has been applied to.
  Executor(const artifact::Variant& variant, c10::Device device, Precision precision);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const artifact::Variant& variant() const { return variant_; }

  // For a plan. Both have the simulator build the kernels that will run.
  Sizes prepare_setup() const;
  ShapePlan prepare_calls(artifact::Selection selection) const;

  // For a graph. Needs an `InferenceScope`.
  std::vector<Value> run(std::vector<DeviceTensor> parameters, artifact::Selection selection) const;

 private:
  friend class Frame;

  Block resolve(const artifact::Program& program, ErrorWords* error_words);
  void resolve(const artifact::Step& source, const artifact::Program& program,
               ErrorWords* error_words, Block::Step& step);

  const artifact::Variant& variant_;
  c10::Device device_;
  Precision precision_ = Precision::kAsCaptured;
  const Backend* backend_ = nullptr;  // these three are absent for a graph
  KernelSet* kernels_ = nullptr;
  std::optional<ArenaPlanner> arena_;
  bool only_queues_work_ = false;
  SizeTable size_table_;
  Block main_;
};

// Floating types become float64, and complex ones complex128.
c10::ScalarType widen(c10::ScalarType type);

}  // namespace stoker::client
