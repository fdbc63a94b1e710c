"""Capture runs on a CPU. This finds the code that would have done something else on a GPU."""

import ast
import contextlib
import functools
import inspect
import linecache
import logging
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any
from unittest import mock

import torch

from stoker_capture.errors import SourceLine, current_line, error_at, is_model_code, is_user_code

_EXEMPTION = "# stoker: any-device"
_REQUESTED = "_stoker_requested"


@contextlib.contextmanager
def remember_autocast_requests() -> Iterator[None]:
    """With no GPU, `autocast("cuda")` turns itself off as it is made, and forgets that it did."""
    original = torch.autocast.__init__

    @functools.wraps(original)
    def remember(self: torch.autocast, *args: Any, **kwargs: Any) -> None:
        arguments = inspect.signature(original).bind(self, *args, **kwargs).arguments
        with warnings.catch_warnings(action="ignore"):
            original(self, *args, **kwargs)
        setattr(self, _REQUESTED, (bool(arguments.get("enabled", True)), current_line()))

    with mock.patch.object(torch.autocast, "__init__", remember):
        yield


@contextlib.contextmanager
def refuse_autocast() -> Iterator[None]:
    """Autocast's rules differ between devices, so no kind of it can be captured on a CPU."""
    original = torch.autocast.__enter__

    def enter(self: torch.autocast) -> object:
        # One that was made before capture began may have turned itself off.
        unknown = (self._enabled or self.device == "cuda", current_line())
        requested, line = getattr(self, _REQUESTED, unknown)
        if requested:
            raise error_at(
                line,
                "torch.autocast picks dtypes by the device, and capture runs without a GPU.",
                "Cast explicitly, for example with model.to(torch.bfloat16) in the factory.",
            )
        return original(self)

    with remember_autocast_requests(), mock.patch.object(torch.autocast, "__enter__", enter):
        yield


@contextlib.contextmanager
def report_device_branches() -> Iterator[None]:
    """Refuses a test of the device that the user's code ran, and warns of one in a library.

    `device.type` is a plain string that nothing can intercept, so this reads the lines that ran.
    """
    with _executed_lines() as executed:
        yield
    message = "This tests the device, and capture takes the CPU's branch."
    for file, numbers in sorted(executed.items()):
        for number in sorted(numbers & _device_tests(file)) if is_model_code(file) else []:
            line = SourceLine(file, number)
            if not is_user_code(file):
                logging.getLogger(__name__).warning("warning: %s", line.explain(message))
            elif _EXEMPTION not in line.text:
                advice = (
                    "Keep the GPU's branch alone or, if both compute the same, "
                    f'end the line with "{_EXEMPTION}".'
                )
                raise error_at(line, message, advice)


@contextlib.contextmanager
def _executed_lines() -> Iterator[dict[str, set[int]]]:
    monitoring = sys.monitoring
    executed: dict[str, set[int]] = defaultdict(set)

    def record(code: CodeType, line: int) -> object:
        if code.co_name != "<module>":
            executed[code.co_filename].add(line)
        return monitoring.DISABLE  # Each line reports once, so this costs next to nothing.

    tool = next(tool for tool in (3, 4, 5, 2) if monitoring.get_tool(tool) is None)
    monitoring.use_tool_id(tool, "stoker")
    monitoring.register_callback(tool, monitoring.events.LINE, record)
    monitoring.set_events(tool, monitoring.events.LINE)
    monitoring.restart_events()
    try:
        yield executed
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)


def _device_tests(file: str) -> set[int]:
    source = "".join(linecache.getlines(file))
    if "cuda" not in source and "cpu" not in source:
        return set()
    nodes = ast.walk(ast.parse(source))
    return {n.lineno for n in nodes if isinstance(n, ast.expr | ast.pattern) and _tests_device(n)}


def _tests_device(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="is_cuda" | "is_cpu"):
            return True
        case ast.Attribute(attr="is_available", value=ast.Attribute(attr="cuda")):
            return True
        case ast.Compare() | ast.MatchValue() | ast.Call(func=ast.Attribute(attr="startswith")):
            return any(_names_device(child) for child in ast.walk(node))
    return False


def _names_device(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and str(node.value).split(":")[0] in ("cpu", "cuda")
