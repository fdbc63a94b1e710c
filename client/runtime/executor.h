#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <memory>
#include <vector>

#include "artifact/bundle.h"
#include "artifact/guards.h"
#include "client/runtime/backend.h"
#include "client/runtime/eager_form.h"
#include "client/runtime/error_words.h"
#include "client/runtime/kernel_set.h"
#include "client/runtime/sizes.h"
#include "stoker/model.h"

namespace stoker::client {

// While it lives, operators on this thread record no gradients and no views, and ignore the
// caller's autocast: the program already says which types it computes in.
class InferenceScope {
  c10::NoGradGuard no_grad_;
  at::AutoDispatchBelowADInplaceOrView no_tracking_;
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
};

// Runs one of a variant's programs. Whatever can be resolved is resolved on construction, and `run`
// changes nothing, so threads can share it. What it is constructed from must outlive it.
class Executor {
 public:
  // The plan.
  Executor(const artifact::Variant& variant, const Backend& backend, KernelSet& kernels,
           ErrorWords& error_words);
  // The graph, on ATen alone and with eager's aliasing. `kFloat64` widens every floating type, and
  // expects parameters that `widen` has been applied to.
  Executor(const artifact::Variant& variant, c10::Device device, Precision precision);
  Executor(Executor&&) noexcept;
  ~Executor();

  // Needs an `InferenceScope`; a plan also needs `Backend::enter`, and parameters that conform.
  std::vector<Value> run(std::vector<DeviceTensor> parameters, artifact::Selection selection,
                         StreamHandle stream = nullptr) const;

 private:
  struct Block;
  class Frame;

  Block prepare(const artifact::Program& program, ErrorWords* error_words);

  const artifact::Variant& variant_;
  c10::Device device_;
  Precision precision_ = Precision::kAsCaptured;
  const Backend* backend_ = nullptr;  // these two are null for a graph
  KernelSet* kernels_ = nullptr;
  SizeTable size_table_;
  std::unique_ptr<const Block> main_;
};

// Floating types become float64, and complex ones complex128.
c10::ScalarType widen(c10::ScalarType type);

}  // namespace stoker::client
