"""`torch.set_default_dtype`, of which a graph keeps only the dtypes of its results."""

import contextlib
from collections.abc import Iterator

import torch
from torch.utils import _pytree as pytree

from stoker_capture.errors import error_at
from stoker_capture.expansion import Call, Expansion
from stoker_capture.monitoring import calls_from_model

# Given integers and a Python float, these round both to the default dtype first.
_ROUNDS_OPERANDS = {
    *("eq", "ge", "gt", "le", "lt", "ne"),
    *("greater", "greater_equal", "less", "less_equal", "not_equal"),
    *("bucketize", "fmod", "isin", "remainder", "searchsorted"),
}


def cast_to_default_dtype(call: Call) -> Expansion | None:
    """Puts that cast into the graph, since the dtype of a comparison's result does not show it."""
    dtype, name = torch.get_default_dtype(), call.operator.overloadpacket.__name__
    if (
        call.operator.namespace != "aten"
        or name.removesuffix("_") not in _ROUNDS_OPERANDS
        or not any(isinstance(value, float | torch.SymFloat) for value in call.args)
        or any(tensor.is_floating_point() or tensor.is_complex() for tensor in call.tensors)
    ):
        return None

    def run() -> object:
        args = pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.to(dtype), call.args)
        result = call.operator(*args, **call.kwargs)
        return call.args[0].copy_(result) if name.endswith("_") else result

    return run


@contextlib.contextmanager
def refuse_lasting_default_dtype() -> Iterator[None]:
    before = torch.get_default_dtype()
    try:
        with calls_from_model([torch.set_default_dtype, torch.set_default_tensor_type]) as lines:
            yield
        if torch.get_default_dtype() != before:
            raise error_at(
                lines[-1] if lines else None,
                "This changes the default dtype for the calls after it, which a compiled model "
                "would not.",
                "Set it in the factory, or put it back before forward() returns.",
            )
    finally:
        torch.set_default_dtype(before)
