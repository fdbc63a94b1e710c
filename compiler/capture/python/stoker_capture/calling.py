"""How a model is called, for capture and for the eager reference alike."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping

import torch
from torch import nn

from stoker_capture.errors import CaptureError

type Tensors = Mapping[str, torch.Tensor]


def bind(
    module: nn.Module, inputs: Tensors
) -> tuple[tuple[torch.Tensor, ...], dict[str, torch.Tensor]]:
    """Binds by name. Leading parameters go by position, so that callers may pass them that way."""
    signature = inspect.signature(module.forward)
    remaining = dict(inputs)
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
    """No gradients, and nn.Transformer's layers as operators rather than as one opaque call."""
    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
