"""The calls that a rule leaves to ATen. Any other that reaches the fallback fails its test."""

from fnmatch import fnmatchcase

import torch
from compiler.operators.tables import tables
from torch.utils import _pytree as pytree

FUSED_DTYPES = (
    *(torch.float32, torch.float16, torch.bfloat16, torch.float64),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
)


def first(arguments):
    return next(iter(arguments.values()))


def writes_one_number_through_one_mask(a):
    given = [index for index in a["indices"] if index is not None]
    is_mask = len(given) == 1 and given[0].dtype == torch.bool
    return is_mask and a["values"].dim() == 0 and not a["accumulate"]


def is_matrix_norm(a):
    return a["ord"] is not None and (a["self"].dim() if a["dim"] is None else len(a["dim"])) != 1


def is_whole(dtype):
    return dtype is not None and not dtype.is_floating_point


def has_empty_tensor(a):
    return any(torch.is_tensor(x) and x.numel() == 0 for x in pytree.tree_leaves(a))


def keeps_a_size_that_it_scales(a):
    sizes = (
        zip(a["input"].shape[2:], a["scale_factors"], strict=True) if a.get("scale_factors") else ()
    )
    return any(factor != 1 and int(size * factor) == size for size, factor in sizes)


# Patterns of names, what the manual says, and the test of a call's arguments.
CASES = [
    ("*batch_norm*", "in training", lambda a: a.get("training")),
    (
        "instance_norm",
        "when it updates running statistics",
        lambda a: a["use_input_stats"] and a["running_mean"] is not None,
    ),
    (
        "index",
        "with a mask",
        lambda a: any(i is not None and i.element_size() == 1 for i in a["indices"]),
    ),
    (
        "index_put",
        "unless it writes one number through one mask",
        lambda a: not writes_one_number_through_one_mask(a),
    ),
    ("one_hot", "without `num_classes`", lambda a: a["num_classes"] < 0),
    (
        "pad",
        "circular, by a negative amount",
        lambda a: a["mode"] == "circular" and min(a["pad"]) < 0,
    ),
    ("linalg_norm", "of a matrix, with `ord`", is_matrix_norm),
    ("diff", "unless `n` is 1", lambda a: a["n"] != 1),
    ("all any", "with `dim=()`", lambda a: a.get("dim") in ([], ())),
    (
        "round",
        "with `decimals`, unless in float32 or float64",
        lambda a: a.get("decimals") and a["self"].dtype not in (torch.float32, torch.float64),
    ),
    ("linspace.default", "to integers", lambda a: is_whole(a["dtype"])),
    (
        "arange",
        "to integers, with a float for `start` or `step`",
        lambda a: is_whole(a["dtype"]) and float in (type(a.get("start")), type(a.get("step"))),
    ),
    ("*pool* *upsample* im2col", "of integers or bool", lambda a: is_whole(first(a).dtype)),
    (
        "*upsample*",
        "when a factor other than 1 may leave a size as it is",
        keeps_a_size_that_it_scales,
    ),
    (
        "batch_norm gather index index_select native_*_norm unbind",
        "of an empty tensor",
        has_empty_tensor,
    ),
    (
        "flip gather index_copy index_select roll unfold",
        "of a tensor of rank 0",
        lambda a: first(a).dim() == 0,
    ),
]


def is_declined(call):
    dtypes = [
        getattr(leaf, "dtype", leaf)
        for leaf in pytree.tree_leaves(call.arguments)
        if isinstance(leaf, torch.Tensor | torch.dtype)
    ]
    entry = tables().entry_for(call.op) or ""
    return any(dtype not in FUSED_DTYPES for dtype in dtypes) or any(
        any(fnmatchcase(entry, name) for name in names.split()) and applies(call.arguments)
        for names, _, applies in CASES
    )
