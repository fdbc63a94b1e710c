#include "compiler/capture/operator_effects.h"

#include <algorithm>

namespace stoker::compiler {
namespace {

using Names = std::set<std::string_view>;

// clang-format off
const Names kLibraryCalls = {
    "_convolution", "_int_mm", "_scaled_mm", "addbmm", "addmm", "addmv", "baddbmm", "bilinear",
    "bmm", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
    "convolution", "dot", "einsum", "linalg_matmul", "linear", "matmul", "mm", "mv",
    "scaled_dot_product_attention", "tensordot",
};

const Names kMayReturnAlias = {
    // Their schemas say so.
    "_autocast_to_full_precision", "_autocast_to_reduced_precision", "_conj", "_fw_primal",
    "_indices", "_make_dual", "_neg_view", "_nested_get_values", "_nested_view_from_buffer",
    "_nested_view_from_jagged", "_reshape_alias", "_sparse_broadcast_to", "_unpack_dual", "_values",
    "adjoint", "alias", "as_strided", "broadcast_to", "ccol_indices", "chunk", "coalesce",
    "col_indices", "conj", "contiguous", "crow_indices", "detach", "diagonal", "dsplit", "expand",
    "expand_as", "flatten", "hsplit", "imag", "indices", "lift_fresh", "linalg_diagonal", "mH",
    "mT", "matrix_H", "moveaxis", "movedim", "narrow", "numpy_T", "permute", "pin_memory",
    "positive", "ravel", "real", "refine_names", "rename", "reshape", "reshape_as", "resolve_conj",
    "resolve_neg", "row_indices", "select", "slice", "slice_inverse", "split", "split_with_sizes",
    "squeeze", "swapaxes", "swapdims", "t", "tensor_split", "to", "transpose", "unbind",
    "unflatten", "unfold", "unsqueeze", "values", "view", "view_as", "view_as_complex",
    "view_as_real", "vsplit",
    // These hand back their argument when they have nothing to do, and their schemas do not say.
    "_unsafe_view", "alpha_dropout", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors",
    "cartesian_prod", "conj_physical", "data", "dequantize", "dropout", "einsum",
    "feature_alpha_dropout", "feature_dropout", "lift", "meshgrid", "sum_to_size", "to_dense",
    "type_as", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes",
};

// Most overloads that take `out=` say so. With several results, these are named after the first.
const Names kOtherOutOverloads = {
    "L", "Q", "U", "X", "dim_max", "dim_min", "dim_values", "eigenvalues", "eigvals",
    "inverse", "output", "result", "sign", "values", "values_stable",
};
// clang-format on

const artifact::Argument* find_argument(const artifact::Call& call, std::string_view name) {
  const auto found = std::ranges::find(call.arguments, name, &artifact::NamedArgument::name);
  return found == call.arguments.end() ? nullptr : &found->value;
}

// If so, its last arguments receive the results.
bool takes_out(std::string_view op) {
  const std::string_view overload = op.substr(op.rfind('.') + 1);
  return overload == "out" || overload.starts_with("out_") || overload.ends_with("_out") ||
         overload.ends_with("grad_input") || kOtherOutOverloads.contains(overload) ||
         op == "aten.geqrf.a";
}

// The norms update their statistics in training, although most of their schemas do not say so.
bool updates_statistics(const artifact::Call& call) {
  if (aten_name(call.op) == "_batch_norm_with_update") return true;
  return std::ranges::any_of(Names{"training", "use_input_stats"}, [&](std::string_view name) {
    const artifact::Argument* flag = find_argument(call, name);
    return flag && *flag != artifact::Argument{artifact::Condition{0}};
  });
}

}  // namespace

std::string_view aten_name(std::string_view op) {
  constexpr std::string_view kPrefix = "aten.";
  if (!op.starts_with(kPrefix)) return "";
  op.remove_prefix(kPrefix.size());
  return op.substr(0, op.find('.'));
}

std::string out_of_place_name(std::string_view name) {
  if (name.ends_with("__")) {
    const bool in_place = name.starts_with("__i") && name != "__invert__";
    return in_place ? "__" + std::string(name.substr(3)) : "";
  }
  return name.ends_with('_') ? std::string(name.substr(0, name.size() - 1)) : "";
}

void mark_written_arguments(artifact::Call& call,
                            const std::map<std::string, std::set<std::string>>& custom_writes) {
  const std::string_view name = aten_name(call.op);
  const auto custom = custom_writes.find(call.op);
  const size_t out_count = takes_out(call.op) ? call.results.size() : 0;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    artifact::NamedArgument& argument = call.arguments[i];
    if (name.empty()) {
      argument.written = custom != custom_writes.end() && custom->second.contains(argument.name);
    } else if (argument.name == "running_mean" || argument.name == "running_var") {
      argument.written = updates_statistics(call) && !name.ends_with("_functional");
    } else {
      // A gradient's `out` is the result of the forward call, which it reads.
      const bool is_out = (argument.name == "out" && !name.ends_with("_backward")) ||
                          i + out_count >= call.arguments.size();
      argument.written = is_out || (i == 0 && !out_of_place_name(name).empty());
    }
  }
}

bool may_return_alias(std::string_view name) { return kMayReturnAlias.contains(name); }

const Names& library_operators() { return kLibraryCalls; }

bool is_library_call(const artifact::Call& call) {
  const artifact::Argument* dropout = find_argument(call, "dropout_p");
  return kLibraryCalls.contains(aten_name(call.op)) && !find_argument(call, "out") &&
         (!dropout || *dropout == artifact::Argument{0.0});
}

}  // namespace stoker::compiler
