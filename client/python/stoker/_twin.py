"""What `stoker.compile` gives for a module."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

from torch import nn

type Function = Callable[..., Any]


def twin_of(module: nn.Module, wrap: Callable[[Function], Function], rebuild: Function) -> Any:
    """An instance of a subclass that shares `module.__dict__`, and whose calls go through `wrap`.

    A copy of it, or an unpickled one, is `rebuild` of a copy of `module`.
    """
    eager: Any = type(module)
    wrapped_call = wrap(module)
    wrapped_forward = wrap(eager.forward.__get__(module))

    def is_method(name: str) -> bool:
        """Methods stay with the twin, so that the calls that they make are compiled."""
        return name not in module.__dict__ and isinstance(getattr(Twin, name, None), FunctionType)

    # Class methods and DataParallel make other instances, which are ordinary modules.
    class Twin(eager):  # type: ignore[misc]
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            return (wrapped_call if self is twin else super().__call__)(*args, **kwargs)

        @functools.wraps(eager.forward)
        def forward(self, /, *args: Any, **kwargs: Any) -> Any:
            return (wrapped_forward if self is twin else super().forward)(*args, **kwargs)

        # Inside a compiled function Dynamo defers writes, object by object. A read through one of
        # the two would miss a write through the other, so `module` stands for both.
        def __getattribute__(self, name: str) -> Any:
            if self is not twin or name == "__class__" or is_method(name):
                return super().__getattribute__(name)
            return getattr(module, name)

        def __setattr__(self, name: str, value: Any) -> None:
            (module.__setattr__ if self is twin else super().__setattr__)(name, value)

        def __delattr__(self, name: str) -> None:
            (module.__delattr__ if self is twin else super().__delattr__)(name)

        def __reduce_ex__(self, protocol: Any) -> Any:
            return (rebuild, (module,)) if self is twin else super().__reduce_ex__(protocol)

    for attribute in ("__name__", "__qualname__", "__module__", "__doc__"):
        setattr(Twin, attribute, getattr(eager, attribute))
    twin = object.__new__(Twin)
    object.__setattr__(twin, "__dict__", module.__dict__)
    return twin
