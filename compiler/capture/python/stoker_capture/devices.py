"""Capture runs on a CPU. This finds the code that would have done something else on a GPU."""

import ast
import contextlib
import linecache
import logging
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType

from stoker_capture.errors import SourceLine, error_at, is_model_code, is_user_code

_EXEMPTION = "# stoker: any-device"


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
