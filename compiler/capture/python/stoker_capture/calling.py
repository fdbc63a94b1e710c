"""How a model is called, for capture and for the eager reference alike."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import torch
from torch import nn

from stoker_capture.autocast import cuda_autocast
from stoker_capture.errors import CaptureError
from stoker_capture.paths import nest

type Tensors = Mapping[str, torch.Tensor]


class TakesLeaves(nn.Module):
    """A stand-in for a model, whose `forward(**leaves)` takes "pair.0" rather than `pair`."""


class WithScalars(TakesLeaves):
    """The model as a function of its tensors alone."""

    def __init__(self, module: nn.Module, scalars: Mapping[str, object]) -> None:
        super().__init__()
        self.module = module
        self.scalars = scalars

    def forward(self, /, **leaves: torch.Tensor) -> object:
        args, kwargs = bind(self.module, {**leaves, **self.scalars})
        return self.module(*args, **kwargs)


def bind(module: nn.Module, inputs: Mapping[str, object]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Binds by name. Leading parameters go by position, so that callers may pass them that way."""
    if isinstance(module, TakesLeaves):
        return (), dict(inputs)
    signature = inspect.signature(module.forward)
    remaining = nest(inputs)
    args = []
    for parameter in signature.parameters.values():
        if parameter.kind > parameter.POSITIONAL_OR_KEYWORD or parameter.name not in remaining:
            break
        args.append(remaining.pop(parameter.name))
    kwargs = {name: remaining.pop(name) for name in signature.parameters if name in remaining}
    kwargs |= remaining
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise CaptureError(
            f"inputs has {', '.join(inputs) or 'nothing'}, but {type(module).__name__}.forward() "
            f"takes {', '.join(signature.parameters) or 'nothing'}: {error}.\n"
            "Name each input after the parameter that it stands for."
        ) from error
    return tuple(args), kwargs


@contextlib.contextmanager
def inference() -> Iterator[None]:
    """No gradients, a GPU's autocast, and nn.Transformer's layers as operators, not as one call."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad(), cuda_autocast():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)


def uncompiled_branches() -> contextlib.AbstractContextManager[object]:
    """Even in eager mode torch.cond goes through Dynamo, which cannot run under a mode of ours."""
    if not hasattr(torch._higher_order_ops.utils, "_hop_compile_and_call"):  # PyTorch 2.11
        return mock.patch.object(torch, "compile", lambda function, **options: function)
    return mock.patch(
        "torch._higher_order_ops.utils._hop_compile_and_call",
        lambda function, args, kwargs=None: function(*args, **(kwargs or {})),
    )
