"""Guards against the two changes that Dynamo's own miss: a patched class, and a global hook."""

import inspect
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from torch.nn.modules import module as hooks

# Dynamo goes past `nn.Module.__call__` without tracing it.
_ALWAYS = {"__call__"}


def extra_guards(
    guards: Iterable[Any], traced: Iterable[CodeType]
) -> dict[str, Callable[[object], bool]]:
    """From Dynamo's guards of a frame, and the functions that it read. Keys say what failed."""
    classes = {guard.guarded_class_weakref() for guard in guards if guard.guarded_class_weakref}
    codes = set(traced)
    methods = [
        (kind, name, getattr(kind, name))
        for kind in classes - {None}
        if kind.__module__ != "builtins"
        for name in _ALWAYS | _traced_names(kind, codes)
        if _is_stable(kind, name)
    ]
    registered = _global_hooks()

    def same_methods(frame: object) -> bool:
        return all(getattr(kind, name, None) == method for kind, name, method in methods)

    return {
        "a method was replaced in its class": same_methods,
        "the hooks for all modules have changed": lambda frame: _global_hooks() == registered,
    }


def _global_hooks() -> tuple[int, ...]:
    return (*hooks._global_forward_pre_hooks, *hooks._global_forward_hooks)


def _traced_names(kind: type, codes: set[CodeType]) -> set[str]:
    return {
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if _code_of(member) in codes
    }


def _code_of(member: object) -> CodeType | None:
    if isinstance(member, staticmethod | classmethod):
        member = member.__func__
    elif isinstance(member, property):
        member = member.fget
    return member.__code__ if inspect.isfunction(member) else None


def _is_stable(kind: type, name: str) -> bool:
    """Some descriptors make a new object each time, or only work on an instance."""
    method = getattr(kind, name, None)
    return method is not None and method == getattr(kind, name)
