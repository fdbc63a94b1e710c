"""State that a model keeps in Python objects from one call to the next.

A graph holds what a call does to tensors in place. It does not hold `self.position += 1` or
`self.keys = torch.cat(...)`, so a compiled model would repeat its first call for ever.
"""

import collections
import contextlib
import logging
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch._export.utils import _compiling_state_context
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from stoker_capture.assignments import fits
from stoker_capture.calling import inference, uncompiled_branches
from stoker_capture.errors import SourceLine, current_line, error_at
from stoker_capture.outside_state import OutsideState, report_draws, watch_outside_state

_OPAQUE = (type, types.ModuleType, types.FunctionType, logging.Logger, torch.Tensor)
# These return their operand itself if they have nothing to do.
_CASTS = (torch.Tensor.to, torch.Tensor.type_as, torch.Tensor.float, torch.Tensor.contiguous)
_ADVICE = (
    "A compiled model keeps only the tensors that it writes in place. Keep this in a buffer of "
    "fixed size that exists before the first call, or pass it in and return it."
)


class _Slot(NamedTuple):
    value: Any
    writes: int  # In place, to a tensor.
    siblings: int  # In a list.
    is_buffer: bool = False

    def same(self, other: "_Slot | None") -> bool:
        if other is None or self[1:] != other[1:] or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or (not torch.is_tensor(self.value) and self == other)


@contextlib.contextmanager
def restore_python_state(module: nn.Module) -> Iterator[None]:
    """In objects other than modules, export leaves fake tensors, and really runs `add_(1)`."""
    weights = {id(tensor) for tensor in module.state_dict(keep_vars=True).values()}
    tensors = [
        (slot, slot.value.clone())
        for slot in _slots(module).values()
        if torch.is_tensor(slot.value) and not slot.is_buffer and id(slot.value) not in weights
    ]
    saved = [
        (container, dict(container) if isinstance(container, dict) else list(container))
        for _, container in _containers(module)
    ]
    try:
        yield
    finally:
        for slot, values in tensors:
            if _writes(slot.value) != slot.writes:
                slot.value.detach().copy_(values)
        for container, items in saved:
            if _identities(container) != _identities(items):
                container.clear()
                (container.update if isinstance(container, dict) else container.extend)(items)


def refuse_python_state(module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    """Calls `module` twice on fake tensors, and refuses what both calls change.

    So a table that is filled once is fine, and so is a tensor that no later call reads.
    """
    with restore_python_state(module):
        before = _slots(module)
        with _fake_calls() as reads:
            try:
                with watch_outside_state() as outside:
                    module(*args, **kwargs)
                first, first_reads = _slots(module, outside), dict(reads)
                written = {p: slot for p, slot in first.items() if not slot.same(before.get(p))}
                if not written and not outside.draws:
                    return
                args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
                reads.clear()
                with watch_outside_state() as outside_again:
                    module(*args, **kwargs)
            except Exception:  # Export has accepted this call, and has the last word.
                return
        second = _slots(module, outside)
    report_draws(outside, outside_again)
    for path, slot in written.items():
        settled, old = slot.same(second.get(path)), before.get(path)
        if old and old.is_buffer and fits(slot.value, old.value):  # The graph writes it each time.
            if settled and id(old.value) in first_reads:
                message = f"This reads {path}, which only the first call assigns."
                raise error_at(first_reads[id(old.value)], message, "Assign it in __init__.")
        elif settled:
            continue
        elif not torch.is_tensor(slot.value):
            message = f"Each call changes the Python value {path}."
            raise error_at(_line_of(path, module, outside), message, _ADVICE)
        elif id(slot.value) in reads:
            message = f"This reads {path}, which the call before has set in Python."
            raise error_at(reads[id(slot.value)], message, _ADVICE)


def _line_of(path: str, module: nn.Module, outside: OutsideState) -> SourceLine | None:
    for name, _, line in outside.variables():
        if f"{path}.".startswith(f"{name}."):
            return line
    code = getattr(module.forward, "__code__", None)
    return SourceLine(code.co_filename, code.co_firstlineno) if code else None


@contextlib.contextmanager
def _fake_calls() -> Iterator[dict[int, SourceLine | None]]:
    """Gives the line that first computed with each tensor, by the tensor's id."""
    fake_mode = FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True)
    reads: dict[int, SourceLine | None] = {}

    def as_fake(tensor: torch.Tensor) -> torch.Tensor:
        return tensor if fake_mode.is_our_fake(tensor) else fake_mode.from_tensor(tensor)

    class Watch(TorchFunctionMode):
        def __torch_function__(
            self,
            func: Any,
            types: object,
            args: Sequence[Any] = (),
            kwargs: Mapping[str, Any] | None = None,
        ) -> Any:
            # A fake mode would really run `counter.add_(1)` on a real tensor.
            operands = pytree.tree_map_only(torch.Tensor, as_fake, (args, kwargs or {}))
            result = func(*operands[0], **operands[1])
            if func in _CASTS and result is operands[0][0]:
                return args[0]
            if result is None or any(map(torch.is_tensor, pytree.tree_leaves(result))):
                for tensor in filter(torch.is_tensor, pytree.tree_leaves((args, kwargs))):
                    if id(tensor) not in reads:
                        reads[id(tensor)] = current_line()
            return result

    with inference(), uncompiled_branches(), _compiling_state_context(), fake_mode, Watch():
        yield reads


def _slots(module: nn.Module, outside: OutsideState | None = None) -> dict[str, _Slot]:
    """Every tensor and number."""
    slots = {}
    variables = {name: value for name, value, _ in outside.variables()} if outside else {}
    with torch._C.DisableTorchFunction():
        for path, container in _containers(module, variables):
            siblings = 0 if isinstance(container, dict) else len(container)
            for key, value in _items(container):
                if isinstance(value, torch.Tensor):
                    is_buffer = path.endswith("._buffers")
                    slots[_child(path, key)] = _Slot(value, _writes(value), siblings, is_buffer)
                elif isinstance(value, int | float | str):
                    slots[_child(path, key)] = _Slot(value, 0, 0)
    return slots


def _writes(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _containers(module: nn.Module, variables: object = None) -> Iterator[tuple[str, Any]]:
    """Each dict and sequence that these lead to, with the attributes of objects as dicts."""
    seen = set()
    pending: collections.deque[tuple[str, Any]] = collections.deque([("self", module)])
    later = [("", variables)]  # So that what the module holds is named after it.
    while pending or later:
        path, value = pending.popleft() if pending else later.pop()
        if not isinstance(value, dict | list | tuple | collections.deque):
            value = None if isinstance(value, _OPAQUE) else getattr(value, "__dict__", None)
        if value is not None and id(value) not in seen:
            seen.add(id(value))
            yield path, value
            pending += [(_child(path, key), item) for key, item in _items(value)]


def _items(container: Any) -> list[tuple[object, object]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def _identities(container: Any) -> list[tuple[object, int]]:
    return [(key, id(value)) for key, value in _items(container)]


def _child(path: str, key: object) -> str:
    return f"{path.removesuffix('._modules').removesuffix('._buffers')}.{key}".removeprefix(".")
