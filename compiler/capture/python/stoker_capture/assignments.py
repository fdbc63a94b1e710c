"""Turns `self.buffer = value` into a write in place at the end of the call.

Export's own way misses submodules, casts the value, and overwrites what is still to be read.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
import torch.export._trace
from torch import nn
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.nn.modules.module import register_module_buffer_registration_hook
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from stoker_capture.errors import SourceLine, current_line, error_at

_DATA = vars(torch._C.TensorBase)["data"]


class _Buffer(NamedTuple):
    path: str
    table: dict[str, Any]  # Its owner's buffers.
    name: str
    old: torch.Tensor
    old_version: int

    @property
    def new(self) -> Any:
        return self.table.get(self.name)


@contextlib.contextmanager
def record_assignments(module: nn.Module) -> Iterator[None]:
    buffers: list[_Buffer] = []
    lines: dict[tuple[int, str], SourceLine | None] = {}

    def remember_buffers(*_: object) -> None:
        buffers[:] = [
            _Buffer(f"{path}.{name}", owner._buffers, name, tensor, tensor._version)
            for path, owner in module.named_modules(prefix="self")
            for name, tensor in owner._buffers.items()
            if tensor is not None
        ]

    def remember_line(owner: nn.Module, name: str, value: object) -> None:
        lines[id(owner._buffers), name] = current_line()

    def write_back(module: nn.Module, args: object, result: object) -> object:
        assigned = [buffer for buffer in buffers if buffer.new is not buffer.old]
        for buffer in assigned:
            _refuse_unwritable(buffer, buffers, lines.get((id(buffer.table), buffer.name)))
        return _write([buffer for buffer in assigned if fits(buffer.new, buffer.old)], result)

    with (
        module.register_forward_pre_hook(remember_buffers, prepend=True),
        module.register_forward_hook(write_back),
        mock.patch.object(
            torch.export._trace,
            "register_buffer_assignment_hook",
            lambda *_: register_module_buffer_registration_hook(remember_line),
        ),
        _TraceData(),
    ):
        yield


def fits(value: object, buffer: torch.Tensor) -> bool:
    """Whether writing `value` into `buffer` loses nothing."""
    return (
        isinstance(value, torch.Tensor)
        and value.dtype == buffer.dtype
        and statically_known_true(sym_eq(tuple(value.shape), tuple(buffer.shape)))
    )


def _refuse_unwritable(
    buffer: _Buffer, buffers: Sequence[_Buffer], line: SourceLine | None
) -> None:
    if not fits(buffer.new, buffer.old):
        # A table that is rebuilt from nothing needs no write.
        if _was_read(buffer.old):
            raise error_at(
                line,
                f"This changes the dtype or shape of {buffer.path}, which is "
                f"{buffer.old.dtype}{list(buffer.old.shape)}.",
                "A compiled model's buffers keep both. Register it with the dtype and shape that "
                "it is given here, or pass it in and return it.",
            )
        return
    for other in (other for other in buffers if other is not buffer):
        written = any(b.old._version != b.old_version for b in (buffer, other))
        if _aliases(buffer.old, other.old) or (written and _aliases(buffer.new, other.new)):
            raise error_at(
                line,
                f"This changes whether {buffer.path} and {other.path} share memory.",
                "Give each its own with clone(), or write in place with copy_().",
            )


def _was_read(tensor: torch.Tensor) -> bool:
    mode = get_proxy_mode()
    assert mode is not None
    return bool(get_proxy_slot(tensor, mode.tracer).proxy.node.users)


def _write(buffers: Sequence[_Buffer], result: object) -> object:
    """Returns `result`, with copies of whatever the writes would change in it."""

    def preserve(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone() if any(_aliases(tensor, b.old) for b in buffers) else tensor

    if buffers:
        values = [buffer.new for buffer in buffers]
        result, values = pytree.tree_map_only(torch.Tensor, preserve, (result, values))
        for buffer, value in zip(buffers, values, strict=True):
            buffer.old.copy_(value)
    return result


def _aliases(tensor: torch.Tensor, other: object) -> bool:
    return isinstance(other, torch.Tensor) and tensor.untyped_storage() is other.untyped_storage()


class _TraceData(TorchFunctionMode):
    """No operator stands for `tensor.data`, so a graph would leave it out."""

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func == _DATA.__get__:
            return args[0].detach()
        if func == _DATA.__set__ and not _same_view(*args):
            raise error_at(
                current_line(),
                "This assigns to a tensor's .data, which a graph cannot hold.",
                "Write tensor.copy_(value), or assign to the buffer or variable itself.",
            )
        return func(*args, **(kwargs or {}))


def _same_view(tensor: torch.Tensor, other: torch.Tensor) -> bool:
    """As after `tensor.data += 1`, which has already written in place."""
    return (
        _aliases(tensor, other)
        and fits(other, tensor)
        and (tensor.stride(), tensor.storage_offset()) == (other.stride(), other.storage_offset())
    )
