"""Gives `torch.autocast` the meaning that it has when every tensor is on a GPU.

A region turns on the CPU's autocast, whose kernels are replaced with CUDA's rules while it lasts.
So the rules also reach the operators that others are made of, as they do on a GPU.
"""

import contextlib
import functools
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.amp import autocast_mode

from stoker_capture.autocast_rules import find_operator, policies, with_casts
from stoker_capture.errors import CaptureError, SourceLine, current_line, error_at
from stoker_capture.expansion import Call
from stoker_capture.recurrent import RECURRENT_LAYERS

_DEVICES = ("cpu", "cuda")
_REQUEST = "_stoker_request"
_PYTORCH = {name: getattr(torch.autocast, name) for name in ("__init__", "__enter__", "__exit__")}


@dataclass(frozen=True)
class _Request:
    device: str
    dtype: torch.dtype
    enabled: bool
    line: SourceLine | None


@contextlib.contextmanager
def remember_autocast_requests() -> Iterator[None]:
    """Import and build a model under this, if it has `@torch.autocast("cuda")` as a decorator.

    With no GPU, that turns itself off as it is made, and forgets that it did.
    """

    def remember(
        self: torch.autocast,
        device_type: str,
        dtype: torch.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        with warnings.catch_warnings(action="ignore"):
            _PYTORCH["__init__"](self, device_type, dtype, enabled, cache_enabled)
        # Python interns a literal, whereas `x.device.type` makes a new string.
        from_tensor = device_type == "cpu" and device_type is not sys.intern("cpu")
        device = "cuda" if from_tensor else device_type
        dtype = dtype or torch.get_autocast_dtype("cuda")
        setattr(self, _REQUEST, _Request(device, dtype, bool(enabled), current_line()))

    with mock.patch.object(torch.autocast, "__init__", remember):
        yield


@contextlib.contextmanager
def cuda_autocast() -> Iterator[None]:
    regions: list[contextlib.ExitStack] = []
    cast_inputs = autocast_mode._cast

    def enter(self: torch.autocast) -> torch.autocast:
        request = _request_of(self)
        with contextlib.ExitStack() as region:
            if request.device == "cuda":
                region.enter_context(_state(request.enabled, request.dtype))
                if request.enabled:
                    region.enter_context(_cuda_kernels())
            regions.append(region.pop_all())
        return self

    def leave(self: torch.autocast, *exception: object) -> None:
        regions.pop().close()

    def cast_inputs_here(value: object, device_type: str, dtype: torch.dtype) -> object:
        """`torch.amp.custom_fwd` casts only the tensors that are on its device."""
        return cast_inputs(value, "cpu", dtype)

    with (
        remember_autocast_requests(),
        mock.patch.multiple(torch.autocast, __enter__=enter, __exit__=leave),
        mock.patch.object(autocast_mode, "_cast", cast_inputs_here),
        _state(False, torch.get_autocast_dtype("cuda")),
    ):
        yield


def pytorch_autocast() -> contextlib.AbstractContextManager[object]:
    """Undoes `cuda_autocast`, for a program whose regions were fixed when it was exported."""
    return mock.patch.multiple(torch.autocast, **_PYTORCH)


def region_dtype() -> torch.dtype | None:
    """None outside an enabled region, and inside an operator whose rule has been applied."""
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None


def without_autocast() -> contextlib.AbstractContextManager[object]:
    return torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(DispatchKey.AutocastCPU))


def cannot_autocast(operator: OpOverload) -> CaptureError:
    return error_at(
        current_line(),
        f"Capture cannot tell what CUDA's autocast does inside {operator}.",
        'Call it under torch.autocast("cuda", enabled=False), and cast its operands yourself.',
    )


def _request_of(region: torch.autocast) -> _Request:
    request: _Request | None = getattr(region, _REQUEST, None)
    if request is None:
        if region.device == "cuda" and not torch.cuda.is_available():
            raise error_at(
                current_line(),
                'This enters a torch.autocast("cuda") that was made before capture began. '
                "With no GPU, PyTorch has forgotten whether it was enabled.",
                "Import and build the model under stoker_capture.remember_autocast_requests().",
            )
        request = _Request(region.device, region.fast_dtype, region._enabled, current_line())
    # "cpu" may be meant, and do nothing on a GPU, or be what a test for a GPU gave.
    if request.device == "cpu" and (request.enabled or region_dtype()):
        raise error_at(
            request.line,
            "This torch.autocast is for the CPU, but the model will run on a GPU.",
            'Write torch.autocast("cuda") or torch.autocast(x.device.type), or remove it.',
        )
    return request


@contextlib.contextmanager
def _state(enabled: bool, dtype: torch.dtype) -> Iterator[None]:
    """For both devices, because a model may ask about "cuda" or about `x.device.type`."""
    before = [(d, torch.is_autocast_enabled(d), torch.get_autocast_dtype(d)) for d in _DEVICES]
    try:
        for device in _DEVICES:
            _set_state(device, enabled, dtype)
        yield
    finally:
        for state in before:
            _set_state(*state)


def _set_state(device: str, enabled: bool, dtype: torch.dtype) -> None:
    torch.set_autocast_enabled(device, enabled)
    torch.set_autocast_dtype(device, dtype)


@contextlib.contextmanager
def _cuda_kernels() -> Iterator[None]:
    kernels: dict[OpOverload, Any] = dict.fromkeys(
        _registered("AutocastCPU"), torch.library.fallthrough_kernel
    )
    # On a GPU each of these becomes one cuDNN call, with a rule of its own.
    recurrent = [operator for layer in RECURRENT_LAYERS for operator in (layer.input, layer.data)]
    for operator in (*_registered("AutocastCUDA"), *recurrent):
        kernels[operator] = functools.partial(_refuse, operator)
    for operator in policies():
        kernels[operator] = functools.partial(_run_with_casts, operator)
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings(action="ignore"):
            for operator, kernel in kernels.items():
                library.impl(operator, kernel, "AutocastCPU", allow_override=True)
        yield


def _registered(key: str) -> list[OpOverload]:
    names = torch._C._dispatch_get_registrations_for_dispatch_key(key)
    return [find_operator(name) for name in names if name.startswith("aten::")]


def _refuse(operator: OpOverload, /, *args: Any, **kwargs: Any) -> None:
    raise cannot_autocast(operator)


def _run_with_casts(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    dtype = torch.get_autocast_dtype("cpu")
    with without_autocast():
        return with_casts(Call(operator, args, kwargs), dtype).run()
