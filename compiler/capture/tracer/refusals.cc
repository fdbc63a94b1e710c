#include "compiler/capture/tracer/refusals.h"

#include <algorithm>
#include <set>

#include "artifact/error.h"
#include "compiler/capture/operator_effects.h"

namespace stoker::compiler {
namespace {

using Names = std::set<std::string_view>;

// Their answers follow from types and sizes alone.
const Names kQuestionsOfType = {"_has_compatible_shallow_copy_type",
                                "can_cast",
                                "cudnn_is_acceptable",
                                "is_complex",
                                "is_floating_point",
                                "is_same_size",
                                "is_signed",
                                "promote_types",
                                "result_type",
                                "size"};

// They hide behind composite operators, which LibTorch does not tag.
const Names kUntaggedDynamicShapes = {"aten._pack_padded_sequence.default",
                                      "aten._pad_packed_sequence.default",
                                      "aten._unique.default",
                                      "aten.nonzero_numpy.default",
                                      "aten.tensor_split.tensor_indices_or_sections",
                                      "aten.where.default"};

// Given integers and a float, they round both to the default dtype first. A graph does not hold
// that, and the compiler takes it for float32.
// clang-format off
const Names kRoundToDefaultDtype = {
    "bucketize", "eq", "fmod", "ge", "greater", "greater_equal", "gt", "isin", "le", "less",
    "less_equal", "lt", "ne", "not_equal", "remainder", "searchsorted",
};
// clang-format on

bool rounds_to_default_dtype(const artifact::Call& call, const artifact::Program& graph) {
  std::string_view name = aten_name(call.op);
  if (name.ends_with('_')) name.remove_suffix(1);
  bool has_float_number = false;
  bool has_float_tensor = false;
  for (const artifact::NamedArgument& named : call.arguments) {
    has_float_number |= named.value.as<double>() != nullptr;
    if (named.name == "out") continue;
    for_each_buffer(named.value, [&](artifact::BufferId id) {
      has_float_tensor |= is_float(graph.buffers[id].type.dtype);
    });
  }
  return kRoundToDefaultDtype.contains(name) && has_float_number && !has_float_tensor;
}

bool has(const artifact::Call& call, std::string_view name) {
  return std::ranges::count(call.arguments, name, &artifact::NamedArgument::name) > 0;
}

bool shape_depends_on_values(const artifact::Call& call, const artifact::Program& graph,
                             bool is_tagged) {
  const std::string_view name = aten_name(call.op);
  if (name == "one_hot") return !has(call, "num_classes");
  if (name == "repeat_interleave") {
    return !call.op.ends_with(".self_int") && !has(call, "output_size");
  }
  if (name != "index") return is_tagged || kUntaggedDynamicShapes.contains(call.op);
  bool has_mask = false;
  for_each_buffer(call.arguments.at(1).value, [&](artifact::BufferId id) {
    has_mask |= graph.buffers[id].type.dtype <= artifact::DType::kUInt8;
  });
  return has_mask;
}

}  // namespace

void refuse_untraceable(const artifact::Call& call, const artifact::Program& graph,
                        const OperatorTraits& traits) {
  const std::string_view name = aten_name(call.op);
  if (traits.gives_host_value && !traits.is_foregone && !kQuestionsOfType.contains(name)) {
    throw Error(
        "it hands C++ a value that is not known until the model runs, and a branch on it would be "
        "baked in.\nKeep the value in a tensor, and choose with torch::where.");
  }
  if (shape_depends_on_values(call, graph, traits.has_dynamic_shape)) {
    throw Error(
        "the shape of its result depends on a tensor's values.\nUse a mask of fixed shape, or call "
        "it outside the function.");
  }
  if (traits.changes_layout) {
    throw Error("it changes a tensor's shape in place.\nUse the form that returns a new tensor.");
  }
  if (traits.has_other_default_dtype && rounds_to_default_dtype(call, graph)) {
    throw Error(
        "it takes integers and a float, and so computes in the default dtype, which is not "
        "float32.\nCast the tensor with to() first.");
  }
  if (name.starts_with("as_strided") && !traits.reads_whole_memory) {
    throw Error("its result depends on how its input lies in memory.\nCall it on a clone().");
  }
}

}  // namespace stoker::compiler
