"""Undoes what a traced call does to Python's objects, so that each such call is the first."""

import collections
import contextlib
import functools
import logging
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy
import torch
from torch import nn
from torch._subclasses import FakeTensor
from torch.utils._python_dispatch import _disable_current_modes

from stoker_capture.outside_state import OutsideState, Variable, user_functions, watch_outside_state

_OPAQUE = (type, types.ModuleType, types.FunctionType, logging.Logger, torch.Tensor)
_CONTAINERS = (dict, list, tuple, set, collections.deque)

# Says whether it had a Python value to put back.
type Undo = Callable[[], bool | None]


class PythonState:
    """What a module holds, and the variables of the user's functions that it calls."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._functions = user_functions()
        self.was_changed = False  # In the last block.

    @contextlib.contextmanager
    def restored(self) -> Iterator[OutsideState]:
        """In objects other than modules, export leaves fake tensors, and really runs `add_(1)`."""
        weights = (*self._module.parameters(), *self._module.buffers())
        seen: dict[int, object] = {id(tensor): tensor for tensor in weights}

        undo: list[Undo] = list(_save(self._module, seen))

        def save_variable(variable: Variable) -> None:
            undo.append(partial(variable.set, variable.get()))
            undo.extend(_save([variable.get()], seen))

        try:
            with watch_outside_state(self._functions, save_variable) as outside:
                yield outside
        finally:
            changes = [restore() for restore in reversed(undo)]
            self.was_changed = any(changes)


def containers(module: nn.Module, variables: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """Each container that these lead to, by its path, with the attributes of objects as dicts."""
    # The module goes first, so that what it holds is named after it.
    return _walk([("self", module), ("", variables)], {})


def members(path: str, container: Any) -> list[tuple[str, Any]]:
    path = path.removesuffix("._modules").removesuffix("._buffers")
    return [(f"{path}.{key}".removeprefix("."), value) for key, value in _items(container)]


def _save(root: object, seen: dict[int, object]) -> Iterator[Undo]:
    for _, container in _walk([("", root)], seen):
        copy = dict(container) if isinstance(container, dict) else list(container)
        yield partial(_refill, container, copy)
        for _, value in _items(container):
            if _is_plain_tensor(value) and id(value) not in seen:
                seen[id(value)] = value
                with torch._C.DisableTorchFunction(), _disable_current_modes():
                    writes, values = _writes(value), value.clone()
                yield partial(_rewrite, value, writes, values)
            elif type(value) is numpy.ndarray and value.flags.writeable:
                yield partial(_rewrite_array, value, value.copy())
            elif slots := _slots(value):
                yield from (partial(slot.set, slot.get()) for slot in slots)
            elif isinstance(value, functools._lru_cache_wrapper):
                yield partial(_forget, value, value.cache_info().misses)


def _walk(roots: Iterable[tuple[str, Any]], seen: dict[int, object]) -> Iterator[tuple[str, Any]]:
    for root in roots:
        pending = collections.deque([root])
        while pending:
            path, value = pending.popleft()
            if not isinstance(value, _CONTAINERS):
                value = None if isinstance(value, _OPAQUE) else getattr(value, "__dict__", None)
            if value is not None and id(value) not in seen:
                seen[id(value)] = value
                yield path, value
                pending += members(path, value)


def _slots(value: object) -> list[Variable]:
    kinds = (kind for kind in type(value).__mro__ if "__slots__" in vars(kind))
    members = (member for kind in kinds for member in vars(kind).values())
    return [Variable(value, m.__name__) for m in members if type(m) is types.MemberDescriptorType]


def _items(container: Any) -> list[tuple[object, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def _refill(container: Any, items: Any) -> bool:
    if changed := _identities(container) != _identities(items):
        container.clear()
        (container.update if isinstance(container, dict | set) else container.extend)(items)
    return changed


def _identities(container: Any) -> list[tuple[object, int]]:
    return [(key, id(value)) for key, value in _items(container)]


def _is_plain_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) and not isinstance(value, nn.Parameter | FakeTensor)


def _rewrite(tensor: torch.Tensor, writes: int, values: torch.Tensor) -> None:
    if _writes(tensor) != writes:
        tensor.detach().copy_(values)


def _rewrite_array(array: Any, values: Any) -> None:
    if array.tobytes() != values.tobytes():
        array[...] = values


def _writes(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def _forget(function: Any, misses: int) -> None:
    if function.cache_info().misses != misses:
        function.cache_clear()
