"""Watches Python code run, for what no mode of PyTorch's can intercept."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FunctionType

from stoker_capture.errors import SourceLine, is_model_code


@contextlib.contextmanager
def monitor(callbacks: Mapping[int, Callable[..., object]]) -> Iterator[None]:
    """`callbacks` has a function for each event of `sys.monitoring` to report."""
    monitoring = sys.monitoring
    tool = next(tool for tool in (3, 4, 5, 2) if monitoring.get_tool(tool) is None)
    monitoring.use_tool_id(tool, "stoker")
    for event, callback in callbacks.items():
        monitoring.register_callback(tool, event, callback)
    monitoring.set_events(tool, sum(callbacks))
    monitoring.restart_events()
    try:
        yield
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)


@contextlib.contextmanager
def calls_from_model(functions: Iterable[Callable[..., object]]) -> Iterator[list[SourceLine]]:
    """The model's lines that call one of `functions`, under any name."""
    wanted = set(map(inspect.unwrap, functions))
    lines = []

    def on_call(code: CodeType, offset: int, function: object, first_argument: object) -> object:
        if not is_model_code(code.co_filename):
            return sys.monitoring.DISABLE
        if type(function) is FunctionType and inspect.unwrap(function) in wanted:
            line = SourceLine(code.co_filename, sys._getframe(1).f_lineno)
            if line not in lines:
                lines.append(line)
        return None

    with monitor({sys.monitoring.events.CALL: on_call}):
        yield lines
