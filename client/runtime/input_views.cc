#include "client/runtime/input_views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include <utility>

#include "client/runtime/eager_form.h"
#include "client/runtime/error_words.h"
#include "client/runtime/tensors.h"

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::Call;

// For a call whose one tensor is `viewed`.
class ViewOperands final : public Operands {
 public:
  ViewOperands(const at::Tensor& viewed, const Sizes& sizes) : viewed_(viewed), sizes_(sizes) {}

  Value value_of(const Argument& argument) override {
    if (argument.as<artifact::TensorRef>()) return viewed_;
    if (const auto* expr = argument.as<artifact::Expr>()) return sizes_.evaluate(*expr);
    return constant_value(argument).value();
  }

 private:
  const at::Tensor& viewed_;
  const Sizes& sizes_;
};

std::set<artifact::NodeId> fallbacks_of(const artifact::Program& plan) {
  std::set<artifact::NodeId> nodes;
  for (const artifact::Step& step : plan.steps) {
    const auto* call = std::get_if<Call>(&step);
    if (call && call->kind == Call::Kind::kFallback) nodes.insert(call->node);
  }
  return nodes;
}

bool has_one_tensor(const Call& call) {
  int count = 0;
  for (const artifact::NamedArgument& argument : call.arguments) {
    for_each_buffer(argument.value, [&](artifact::BufferId) { ++count; });
  }
  return count == 1;
}

}  // namespace

InputViews::InputViews(const artifact::Variant& variant, c10::Device device)
    : variant_(variant),
      positions_(tensor_inputs(variant.signature)),
      addressed_(addressed_inputs(variant)) {
  if (addressed_.empty() && fallbacks_of(variant.plan).empty()) return;
  const std::vector<std::optional<Chain>> chains = find_chains(device);
  for (AddressedInput& addressed : addressed_) {
    bool reaches_storage = false;
    for_each_buffer(*addressed.by, [&](artifact::BufferId buffer) {
      reaches_storage |= chains[buffer] && chains[buffer]->input == positions_[addressed.buffer];
    });
    addressed.gives_offset &= reaches_storage;
  }
  for (size_t i = 0; i < variant.graph.outputs.size(); ++i) {
    const auto* output = variant.graph.outputs[i].as<artifact::TensorRef>();
    if (!output) continue;
    const std::optional<Chain>& chain = chains[output->buffer];
    if (chain && chain->has_fallback && chain->can_be_followed) outputs_.emplace_back(i, *chain);
  }
}

std::vector<std::optional<InputViews::Chain>> InputViews::find_chains(c10::Device device) const {
  const artifact::Program& graph = variant_.graph;
  const std::set<artifact::NodeId> fallbacks = fallbacks_of(variant_.plan);
  std::vector<std::optional<Chain>> chains;
  for (const size_t input : positions_) chains.emplace_back(Chain{input});
  chains.resize(graph.buffers.size());

  for (const artifact::Step& step : graph.steps) {
    const auto* call = std::get_if<Call>(&step);
    if (!call || call->arguments.empty() || !call->op.starts_with("aten.")) continue;
    const auto* self = call->arguments.front().value.as<artifact::TensorRef>();
    if (!self || !chains[self->buffer] || call->results.empty()) continue;
    const OperatorCall resolved(eager_form(*call, graph, Precision::kAsCaptured), device);
    if (resolved.returns() == OperatorCall::Returns::kNew) continue;
    for (size_t i = 0; i < call->results.size(); ++i) {
      const auto* result = std::get_if<artifact::BufferResult>(&call->results[i]);
      if (!result) continue;
      Chain chain = chains[self->buffer].value();
      if (resolved.returns() == OperatorCall::Returns::kView) {
        chain.links.push_back({resolved, i});
        chain.has_fallback |= fallbacks.contains(call->node);
        chain.can_be_followed &= has_one_tensor(*call);
      } else {
        // `add_` leaves the view as it is, and `t_` does not.
        chain.can_be_followed &= graph.buffers[result->buffer] == graph.buffers[self->buffer];
      }
      chains[result->buffer] = std::move(chain);
    }
  }
  return chains;
}

void InputViews::require_captured_layouts(std::span<const Value> inputs, const Sizes& sizes) const {
  for (const auto& [buffer, by, gives_offset] : addressed_) {
    const auto& tensor = std::get<at::Tensor>(inputs[positions_[buffer]]);
    const artifact::Shape& captured = variant_.graph.buffers[buffer].strides;
    bool agrees = !gives_offset || tensor.storage_offset() == 0;
    std::vector<int64_t> strides;
    for (size_t i = 0; i < captured.size(); ++i) {
      strides.push_back(sizes.evaluate(captured[i]));
      agrees &= tensor.sizes()[i] == 1 || tensor.strides()[i] == strides[i];
    }
    if (agrees || tensor.numel() == 0) continue;
    throw GuardError(fmt::format(
        "{} reads memory by address, so {} must have the strides [{}]{}, but it has [{}] and the "
        "offset {}.\nPass a copy of it that is laid out so.",
        describe_step(variant_, *by), variant_.signature.inputs[positions_[buffer]].name,
        fmt::join(strides, ", "), gives_offset ? " and the offset 0" : "",
        fmt::join(tensor.strides(), ", "), tensor.storage_offset()));
  }
}

void InputViews::restore(std::span<const Value> inputs, const Sizes& sizes,
                         std::vector<Value>& outputs) const {
  for (const auto& [position, chain] : outputs_) {
    const auto& input = std::get<at::Tensor>(inputs[chain.input]);
    if (std::optional<at::Tensor> view = follow(chain, input, sizes)) outputs[position] = *view;
  }
}

std::optional<at::Tensor> InputViews::follow(const Chain& chain, const at::Tensor& input,
                                             const Sizes& sizes) {
  at::Tensor view = input;
  for (const auto& [call, result] : chain.links) {
    ViewOperands operands(view, sizes);
    try {
      view = std::get<at::Tensor>(call(operands).at(result));
    } catch (const c10::Error&) {
      return std::nullopt;  // The export drops a `contiguous()` that was free when it was captured.
    }
    if (!view.is_alias_of(input)) return std::nullopt;
  }
  return view;
}

}  // namespace stoker::client
