"""Calls the operators that libstoker.so registers."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from stoker import _installation
from stoker._errors import Error, GuardError

_ERRORS = {"Error": Error, "GuardError": GuardError}


def load_library(path: str | os.PathLike[str]) -> None:
    """Loads a shared library that registers operators."""
    try:
        torch.ops.load_library(os.fspath(path))
    except OSError as error:
        raise Error(f"cannot load a library: {error.__cause__ or error}") from None


@functools.cache
def _operator(name: str) -> Any:
    if not hasattr(torch.ops.stoker, name):
        load_library(_installation.runtime())
    return getattr(torch.ops.stoker, name).default


def invoke(name: str, *arguments: object) -> Any:
    """Calls an operator of the runtime, and gives its exceptions their classes back."""
    operator = _operator(name)
    try:
        return operator(*arguments)
    except RuntimeError as error:
        kind, _, message = str(error).partition(": ")
        if kind not in _ERRORS:
            raise
        raise _ERRORS[kind](message) from None


def call(handle: int, inputs: Sequence[object]) -> Any:
    """Runs a model, and returns the variant and its outputs."""
    if forward_ad._current_level >= 0:
        tensors = (x for x in inputs if isinstance(x, torch.Tensor))
        if any(forward_ad.unpack_dual(x).tangent is not None for x in tensors):
            raise Error(
                "an input has a tangent, but a compiled model computes no gradients.\n"
                "Use the eager model for forward-mode differentiation."
            )
    return invoke("call", handle, inputs)
