#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "artifact/bundle.h"
#include "client/runtime/input_layouts.h"
#include "client/runtime/operator_call.h"
#include "client/runtime/sizes.h"
#include "stoker/model.h"

namespace stoker::client {

// What fallbacks such as `as_strided` and `view(dtype)` do with the memory of the caller's tensors.
// A plan cannot say it: to a plan each input is a dense buffer, and each result is new memory.
class InputViews {
 public:
  // The variant must outlive this.
  InputViews(const artifact::Variant& variant, c10::Device device);

  // Throws `GuardError` if an input whose layout shows in the results has not the captured one.
  void require_captured_layouts(std::span<const Value> inputs, const Sizes& sizes) const;

  // Where eager's output is a view of an input and the plan's is a copy, takes that view.
  void restore(std::span<const Value> inputs, const Sizes& sizes,
               std::vector<Value>& outputs) const;

 private:
  struct Link {
    OperatorCall call;
    size_t result;
  };
  // How a buffer of the graph that may view an input is made from it.
  struct Chain {
    size_t input;
    std::vector<Link> links;
    bool has_fallback = false;
    bool can_be_followed = true;
  };

  // By buffer.
  std::vector<std::optional<Chain>> find_chains(c10::Device device) const;
  // Nothing if a link gives a copy of this tensor, as `reshape` may.
  static std::optional<at::Tensor> follow(const Chain& chain, const at::Tensor& input,
                                          const Sizes& sizes);

  const artifact::Variant& variant_;
  std::vector<size_t> positions_;  // of the tensors among the inputs
  std::vector<AddressedInput> addressed_;
  std::vector<std::pair<size_t, Chain>> outputs_;  // with their positions
};

}  // namespace stoker::client
