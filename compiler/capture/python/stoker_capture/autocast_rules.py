"""Which casts CUDA's autocast puts before each operator. ATen/autocast_mode.h is the source."""

import enum
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from stoker_capture.expansion import Call


class Policy(enum.Enum):
    """Named as ATen's `CastPolicy` is."""

    LOWER_PRECISION_FP = enum.auto()  # Operands get the region's dtype.
    FP32 = enum.auto()  # Operands become float32.
    FP32_SET_OPT_DTYPE = enum.auto()  # A `dtype` that was left out is float32.
    FP32_APPEND_DTYPE = enum.auto()  # The same, through the overload that takes one.
    PROMOTE = enum.auto()  # Operands get the widest dtype among them.


OPERATORS = {
    Policy.LOWER_PRECISION_FP: """
        _convolution _convolution.deprecated _scaled_dot_product_flash_attention
        _thnn_fused_gru_cell _thnn_fused_lstm_cell addbmm addmm addmv addr baddbmm bmm chain_matmul
        conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d.input
        conv_transpose3d.input convolution einsum gru_cell linalg_multi_dot linalg_vecdot linear
        lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell scaled_dot_product_attention
    """,
    Policy.FP32: """
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d acos asin
        binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss cosine_similarity dist
        erfinv exp expm1 frobenius_norm.dim group_norm hinge_embedding_loss huber_loss kl_div
        l1_loss layer_norm log log10 log1p log2 logsumexp margin_ranking_loss mse_loss
        multi_margin_loss multilabel_margin_loss native_layer_norm nll_loss nll_loss2d nuclear_norm
        nuclear_norm.dim pdist poisson_nll_loss pow.Scalar pow.Tensor_Scalar pow.Tensor_Tensor
        reciprocal renorm rms_norm rsqrt sinh smooth_l1_loss soft_margin_loss softplus tan
        triplet_margin_loss upsample_bicubic2d upsample_bilinear2d upsample_linear1d
        upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    """,
    Policy.FP32_SET_OPT_DTYPE: """
        cumprod cumsum linalg_matrix_norm linalg_matrix_norm.str_ord linalg_vector_norm
        log_softmax.int prod prod.dim_int softmax.int sum sum.dim_IntList
    """,
    Policy.FP32_APPEND_DTYPE: "norm.Scalar norm.ScalarOpt_dim",
    Policy.PROMOTE: """
        addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
    """,
}


def find_operator(name: str) -> OpOverload:
    """`name` is "sum" or "aten::sum.dim_IntList"."""
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def has_rule(operator: OpOverload) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), "AutocastCUDA")


@functools.cache
def policies() -> Mapping[OpOverload, Policy]:
    table = {find_operator(n): p for p, names in OPERATORS.items() for n in names.split()}
    # PyTorch 2.11 has no rule for rms_norm.
    table = {operator: policy for operator, policy in table.items() if has_rule(operator)}
    # ATen's `vec` overloads call the listed ones. Export's stand-ins for them do not.
    resampling = [operator for operator in table if "upsample" in operator.name()]
    return table | {operator.overloadpacket.vec: Policy.FP32 for operator in resampling}


def with_casts(call: Call, lower: torch.dtype) -> Call:
    """What CUDA runs for `call` in a region whose dtype is `lower`."""
    match policies()[call.operator]:
        case Policy.LOWER_PRECISION_FP:
            return _cast_operands(call, lower)
        case Policy.FP32:
            return _cast_operands(call, torch.float32)
        case Policy.PROMOTE:
            return _cast_operands(call, _widest(call, lower))
        case _ if not _is_eligible(call.args[0]):
            return call
        case Policy.FP32_SET_OPT_DTYPE:
            return _default_to_float32(call)
        case Policy.FP32_APPEND_DTYPE:
            norm = torch.ops.aten.norm
            if call.operator is norm.Scalar:
                return Call(norm.ScalarOpt_dtype, (*call.args, 2)[:2], {"dtype": torch.float32})
            return Call(norm.ScalarOpt_dim_dtype, (*call.args, False)[:4], {"dtype": torch.float32})


def _is_eligible(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.is_floating_point()
        and value.dtype != torch.float64
    )


def _cast_operands(call: Call, dtype: torch.dtype) -> Call:
    def cast(value: Any) -> Any:
        return value.to(dtype) if _is_eligible(value) and value.dtype != dtype else value

    return Call(call.operator, *pytree.tree_map(cast, (call.args, call.kwargs)))


def _widest(call: Call, lower: torch.dtype) -> torch.dtype:
    for tensor in filter(_is_eligible, call.tensors):
        if tensor.dtype == torch.float32:
            return torch.float32
        if tensor.dtype != lower:
            raise TypeError(f"{call.operator} cannot promote {tensor.dtype} in a {lower} region")
    return lower


def _default_to_float32(call: Call) -> Call:
    names = [argument.name for argument in call.operator._schema.arguments]
    position = names.index("dtype")
    if any(dtype is not None for dtype in (*call.args[position:], call.kwargs.get("dtype"))):
        return call
    return Call(call.operator, call.args[:position], {**call.kwargs, "dtype": torch.float32})
