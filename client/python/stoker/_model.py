"""A compiled model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from stoker import _native
from stoker._errors import Error
from stoker._flags import HasFlags
from stoker._structure import Parameters, parse_spec
from stoker._unloading import unload_with

type StrPath = str | os.PathLike[str]


class Model(HasFlags):
    """A compiled model on one device, from `stoker.load`. Any thread may call it."""

    __module__ = "stoker"

    def __init__(self, handle: int, name: str) -> None:
        self._handle = handle
        self._name = name
        unload_with(self, handle)
        device, names, inputs, outputs = _native.invoke("describe", handle)
        self._device = torch.device(device)
        self._parameters = Parameters(names, parse_spec(inputs, name), name)
        self._outputs = [parse_spec(text, name) for text in outputs]

    @property
    def device(self) -> torch.device:
        """Where inputs must be. It is the CPU for the simulator."""
        return self._device

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        """Takes what the eager model takes, and returns the same structure."""
        if torch.compiler.is_dynamo_compiling():
            return _call_between_graphs(self, args, kwargs)
        if torch.compiler.is_exporting():
            raise Error(
                f"{self._name}: a compiled model cannot be part of an exported one.\n"
                "Use the eager module there."
            )
        leaves = self._parameters.flatten(args, kwargs)
        if torch.is_grad_enabled():
            for name, value in leaves:
                if isinstance(value, torch.Tensor) and value.requires_grad:
                    raise Error(
                        f"{self._name}: {name} requires a gradient, but a compiled model computes "
                        "none.\nCall it under torch.no_grad(), or detach the input."
                    )
        variant, outputs = _native.call(self._handle, [value for _, value in leaves])
        return pytree.tree_unflatten(outputs, self._outputs[variant])

    def warmup(self) -> None:
        """Does ahead of time what would slow down the first calls. The state stays as it is."""
        _native.invoke("warmup", self._handle)

    def check(self) -> None:
        """Waits for the device, and raises if a kernel met a bad index or divided by zero."""
        _native.invoke("check", self._handle)

    def reset_state(self) -> None:
        """Gives state, such as a KV cache, the values that it was loaded with."""
        _native.invoke("reset_state", self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy would share the handle, and with it the state.
        raise TypeError("a stoker.Model cannot be copied or pickled: load it again")

    def __repr__(self) -> str:
        return f"<stoker.Model {self._name} on {self._device}>"


@torch._disable_dynamo  # Unlike torch.compiler.disable, it imports Dynamo only when it is called.
def _call_between_graphs(model: Model, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
    return model(*args, **kwargs)


def load(
    path: StrPath,
    weights: StrPath | Mapping[str, torch.Tensor] | None = None,
    device: str | torch.device = "cuda",
    *,
    libraries: Iterable[StrPath] = (),
    cuda_graphs: bool = False,
) -> Model:
    """Loads a bundle.

    Args:
        path: The .stk file, or stoker://NAME:TAG/MODEL for one in a release.
        weights: A .safetensors or .pt2 file, a sharded checkpoint's index or folder, or a
            `state_dict()`. The model copies them. The default for a release is its own.
        device: "cuda", "cuda:N", or "sim" for the simulator, which takes CPU tensors.
        libraries: Shared libraries that register custom operators.
        cuda_graphs: Replays a CUDA graph for each shape that repeats.
    """
    for library in [libraries] if isinstance(libraries, str | os.PathLike) else libraries:
        _native.load_library(library)
    file, tensors = "", {}
    if isinstance(weights, Mapping):
        # A state_dict() may also hold a module's extra state, which can be anything.
        tensors = {name: x for name, x in weights.items() if isinstance(x, torch.Tensor)}
    elif weights is not None:
        file = os.fspath(weights)
    names, values = list(tensors), list(tensors.values())
    handle = _native.invoke("load", os.fspath(path), file, names, values, str(device), cuda_graphs)
    return Model(handle, Path(path).name.removesuffix(".stk"))
