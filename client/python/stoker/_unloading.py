"""Frees a model in the runtime once Python has no more use for it."""

import weakref

# By name, because Dynamo traces a function that mentions the module `torch`.
from torch._C import DisableTorchFunction, _DisableTorchDispatch

from stoker import _native


def unload_with(owner: object, handle: int) -> None:
    finalizer = weakref.finalize(owner, _unload, handle)
    # At exit the process frees everything, and CUDA may already be shutting down.
    # mypy takes this property for a missing slot, but only when its cache is empty.
    finalizer.atexit = False  # type: ignore[misc, unused-ignore]


def _unload(handle: int) -> None:
    """The collector may run during any trace, which would record this call in its graph."""
    with DisableTorchFunction(), _DisableTorchDispatch():
        _native.invoke("unload", handle)
