"""`stoker.compile`."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import nn

from stoker._errors import Error
from stoker._twin import twin_of

_ORIGINAL = "_stoker_original"


def compile[T: Callable[..., Any]](
    model: T, device: str | torch.device = "cuda", *, max_captures: int = 16
) -> T:
    """Compiles a module or a function when it is first called, and again on a guard miss.

    For a module, the result is an instance of its class with the very same attributes and weights.
    `model` itself stays eager.

    Args:
        model: A `torch.nn.Module`, or any other callable.
        device: "cuda" for the GPU that its tensors are on, "cuda:N", or "sim" for the simulator,
            which takes CPU tensors.
        max_captures: After so many, a call that needs another raises `GuardError`.
    """
    # Importing Dynamo takes seconds, which `stoker.load` should not pay.
    try:
        from stoker_capture.versions import importing_internals

        with importing_internals():
            from stoker._capturer import Capturer
            from stoker._placement import parse_device
    except ImportError as error:
        raise Error(str(error)) from error

    original = _unwrap(model)
    if not callable(original) or isinstance(original, type):
        raise Error(f"stoker.compile takes a module or a function, but got {original!r:.80}.")
    if isinstance(original, torch.jit.ScriptModule):
        raise Error("stoker.compile cannot read a TorchScript module.\nGive it the eager one.")
    if max_captures < 1:
        raise Error(f"max_captures is {max_captures}, but must be at least 1.")
    name = re.sub(r"\W", "", getattr(original, "__name__", type(original).__name__))
    capturer = Capturer(name, parse_device(device), max_captures, _parameter_names(original))
    if isinstance(original, nn.Module):
        again = functools.partial(compile, device=device, max_captures=max_captures)
        compiled = twin_of(original, capturer.wrap, again)
        setattr(type(compiled), _ORIGINAL, (compiled, original))
    else:
        compiled = capturer.wrap(original)
        setattr(compiled, _ORIGINAL, (compiled, original))
    return cast(T, compiled)


def _unwrap(model: Any) -> Any:
    if isinstance(model, torch._dynamo.OptimizedModule):
        return _unwrap(model._orig_mod)
    # A copy of a wrapper, or a decorator around it, has this attribute too.
    owner, original = inspect.getattr_static(model, _ORIGINAL, (None, None))
    return original if original is not None and owner is model else model


def _parameter_names(model: Callable[..., Any]) -> list[str]:
    try:
        signature = inspect.signature(model.forward if isinstance(model, nn.Module) else model)
    except (TypeError, ValueError):
        return []
    return [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
