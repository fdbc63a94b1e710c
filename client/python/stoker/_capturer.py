"""Runs a callable through Dynamo, whose guards cover whatever Python state it reads."""

import contextlib
import functools
import inspect
import itertools
import logging
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any
from unittest import mock

import torch._dynamo
from torch import fx, nn
from torch._C._dynamo.eval_frame import reset_code
from torch._dynamo import config, convert_frame
from torch._dynamo.exc import BackendCompilerFailed

from stoker import _explanations
from stoker._backend import compile_graph
from stoker._class_guards import extra_guards
from stoker._errors import Error, GuardError
from stoker_capture.versions import unsupported

_log = logging.getLogger("stoker")

_SETTINGS = {
    # A counter in a module becomes dynamic, and does not need a capture for each value.
    "allow_unspec_int_on_nn_module": True,
    # Guards that Dynamo leaves out by default, for speed.
    "skip_nnmodule_hook_guards": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "skip_no_tensor_aliasing_guards_on_parameters": False,
    "skip_guards_on_constant_func_defaults": False,
    "assume_dunder_attributes_remain_unchanged": False,
    "use_recursive_dict_tags_for_guards": False,
}
_serial_numbers = itertools.count()


@dataclass
class _Conversion:
    """One frame's way through Dynamo."""

    capturer: "Capturer"
    failed_guards: list[str] = field(default_factory=list)
    traced: list[CodeType] | None = None  # Until it reaches the backend.
    guards: list[Any] = field(default_factory=list)


class _ThreadState(threading.local):
    conversion: _Conversion | None = None
    has_captured = False  # In this call.


_thread = _ThreadState()


class Capturer:
    """A *capture* is a call that compiles a graph, or several if the callable has graph breaks."""

    def __init__(
        self, name: str, device: str, max_captures: int, parameters: Sequence[str]
    ) -> None:
        """`name` and the names of the callable's `parameters` are for messages."""
        self.name = name
        self.device = device
        self.max_captures = max_captures
        self._parameters = parameters
        self._captures = 0
        self._reported: set[str] = set()

    def wrap(self, target: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            return target(*args, **kwargs)

        # Dynamo keeps graphs with a code object, and which sizes have varied with its file's name.
        code = call.__code__.replace(co_filename=f"<stoker {next(_serial_numbers)}>")
        entry = FunctionType(code, _globals_of(target), closure=call.__closure__)
        context: Any = torch._dynamo.optimize(
            _backend(self.device), guard_fail_fn=_note_failure, guard_export_fn=_note_guards
        )
        if convert := getattr(context, "callback", None):  # None if the user has disabled Dynamo.
            context.callback = functools.partial(self._convert, convert)
            context.callback._torchdynamo_orig_backend = convert
        optimized = context(entry)

        @functools.wraps(target, updated=())
        def run(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling():
                return target(*args, **kwargs)
            _thread.has_captured = False
            return optimized(*args, **kwargs)

        # Otherwise Dynamo keeps the graphs, and their memory on the device, for ever.
        weakref.finalize(run, reset_code, code).atexit = False  # type: ignore[misc]
        return run

    def _convert(self, convert: Callable[..., Any], frame: Any, *args: Any) -> Any:
        """Dynamo calls this for each frame that no guards accept."""
        # Its own limit counts the frames of all models of one class together.
        settings = _SETTINGS | {"recompile_limit": config.accumulated_recompile_limit}
        conversion = _Conversion(self)
        with (
            convert_frame.compile_lock,
            config.patch(settings),
            mock.patch.object(_thread, "conversion", conversion),
            _explanations.graph_breaks() as breaks,
            _stoker_errors(self.name),
        ):
            result = convert(frame, *args)
        if result.guarded_code:
            if conversion.traced is not None and not (conversion.traced and conversion.guards):
                raise Error(unsupported("stoker.compile would miss a method that is replaced."))
            for reason, guard in extra_guards(conversion.guards, conversion.traced or []).items():
                result.guarded_code.guard_manager.root.add_lambda_guard(guard, [reason], None)
        for text in breaks:
            if text not in self._reported:
                self._reported.add(text)
                _log.warning("stoker: %s: %s", self.name, text)
        return result

    def compile(self, graph: fx.GraphModule, examples: Sequence[object], failed: list[str]) -> Any:
        if self._captures and not _thread.has_captured:
            reason = _explanations.guard_miss(failed, self._parameters)
            if self._captures >= self.max_captures:
                raise GuardError(
                    f"this call needs another capture, but there have been {self._captures}, which "
                    f"is the limit: {reason}\nPass what varies as a tensor, or raise max_captures."
                )
            count = f"{self._captures + 1} of at most {self.max_captures}"
            _log.warning("stoker: %s: capturing again (%s): %s", self.name, count, reason)
        compiled = compile_graph(graph, examples, options={"device": self.device}, name=self.name)
        self._captures += not _thread.has_captured
        _thread.has_captured = True
        return compiled


def _globals_of(target: Any) -> dict[str, Any]:
    """Dynamo imports all but the first frame's, and a model's file may not be importable."""
    function = inspect.unwrap(target.forward if isinstance(target, nn.Module) else target)
    if hasattr(function, "__globals__") and function.__module__ not in sys.modules:
        return function.__globals__
    return globals()


@functools.cache
def _backend(device: str) -> Callable[..., Any]:
    """One for each device. Dynamo never frees a backend, and shares graphs only within one."""

    def stoker(graph: fx.GraphModule, examples: Sequence[object]) -> Any:
        conversion = _thread.conversion
        assert conversion is not None
        conversion.traced = torch._guards.TracingContext.get().traced_code
        return conversion.capturer.compile(graph, examples, conversion.failed_guards)

    return stoker


def _note_failure(failure: Any) -> None:
    if _thread.conversion:
        _thread.conversion.failed_guards.append(failure.reason)


def _note_guards(guards: Any) -> None:
    if _thread.conversion:
        _thread.conversion.guards = list(guards)  # Dynamo clears its own.


@contextlib.contextmanager
def _stoker_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if os.environ.get("STOKER_TRACEBACK"):
            raise
        cause = error.inner_exception if isinstance(error, BackendCompilerFailed) else error
        if isinstance(cause, Error):
            raise type(cause)(f"{name}: {str(cause).removeprefix(name + ': ')}") from None
        raise Error(f"{name}: {_explanations.tracing_failure(cause)}") from None
