#include "client/runtime/input_layouts.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

namespace stoker::client {
namespace {

using artifact::Argument;
using artifact::BufferId;
using artifact::Call;
using artifact::Step;

bool addresses_memory(const Call& call) {
  return call.op.starts_with("aten.as_strided") || call.op.starts_with("aten._reshape_alias.");
}

bool gives_offset(const Call& call) {
  return std::ranges::any_of(call.arguments, [](const artifact::NamedArgument& argument) {
    return argument.name == "storage_offset" && !argument.value.is_none();
  });
}

// Whether its result is new memory, whose layout owes nothing to the operands'.
bool chooses_layout(const Call& call) {
  constexpr std::array<std::string_view, 5> kAlwaysContiguous = {
      "aten.addmm.default", "aten.bmm.default", "aten.embedding.default", "aten.linear.default",
      "aten.mm.default"};
  if (std::ranges::count(kAlwaysContiguous, call.op) > 0) return true;
  return call.op == "aten.clone.default" &&
         std::ranges::count(call.arguments, Argument{artifact::Marker::kContiguousFormat},
                            &artifact::NamedArgument::value) > 0;
}

// A branch counts if any call inside it does.
bool any_call(const Step& step, bool (*test)(const Call&)) {
  if (const auto* call = std::get_if<Call>(&step)) return test(*call);
  const auto* branch = std::get_if<artifact::Branch>(&step);
  return branch && std::ranges::any_of(branch->arms, [&](const artifact::Program& arm) {
           return std::ranges::any_of(arm.steps, [&](const Step& s) { return any_call(s, test); });
         });
}

}  // namespace

std::vector<size_t> tensor_inputs(const artifact::Signature& signature) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const auto& [name, expected] = signature.inputs[i];
    if (std::holds_alternative<artifact::TensorType>(expected)) positions.push_back(i);
  }
  return positions;
}

std::vector<AddressedInput> addressed_inputs(const artifact::Variant& variant) {
  const artifact::Program& graph = variant.graph;
  std::vector<AddressedInput> found;
  const auto addresses = [](const Step& step) { return any_call(step, addresses_memory); };
  if (std::ranges::none_of(graph.steps, addresses)) return found;

  std::vector<std::set<BufferId>> follows(graph.buffers.size());  // the inputs, by buffer
  const auto input_count = static_cast<BufferId>(tensor_inputs(variant.signature).size());
  for (BufferId input = 0; input < input_count; ++input) follows[input] = {input};
  std::set<BufferId> defined;
  for (BufferId buffer = 0; buffer < graph.parameter_count; ++buffer) defined.insert(buffer);

  for (const Step& step : graph.steps) {
    std::set<BufferId> reached;
    for_each_buffer(step, [&](BufferId buffer) {
      reached.insert(follows[buffer].begin(), follows[buffer].end());
    });
    if (addresses(step)) {
      for (const BufferId input : reached) {
        found.push_back({input, &step, any_call(step, gives_offset)});
      }
    }
    const auto* call = std::get_if<Call>(&step);
    if (call && chooses_layout(*call)) reached.clear();
    for_each_buffer(step, [&](BufferId buffer) {
      if (defined.insert(buffer).second) follows[buffer] = reached;
    });
  }
  return found;
}

}  // namespace stoker::client
