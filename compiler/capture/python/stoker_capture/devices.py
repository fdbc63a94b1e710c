"""Capture runs on a CPU. This finds the code that would have done something else on a GPU."""

import ast
import contextlib
import linecache
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from types import CodeType

from stoker_capture.errors import SourceLine, error_at, is_model_code, is_user_code
from stoker_capture.monitoring import monitor

_EXEMPTION = "# stoker: any-device"
# Spares the parsing of files that cannot hold a test.
_MENTION = re.compile(r"cuda|cpu|accelerator|get_device|device\.(type|index)|device\)")
_GPU_QUERIES = {"is_available", "is_initialized", "device_count", "current_accelerator"}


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
    executed: dict[str, set[int]] = defaultdict(set)

    def record(code: CodeType, line: int) -> object:
        if code.co_name != "<module>":
            executed[code.co_filename].add(line)
        return sys.monitoring.DISABLE  # Each line reports once, so this costs next to nothing.

    with monitor({sys.monitoring.events.LINE: record}):
        yield executed


def _device_tests(file: str) -> set[int]:
    source = "".join(linecache.getlines(file))
    if not _MENTION.search(source):
        return set()
    nodes = list(ast.walk(ast.parse(source)))
    variables = {
        ast.unparse(target)
        for node in nodes
        if isinstance(node, ast.Assign) and _describes_device(node.value, ())
        for target in node.targets
        if isinstance(target, ast.Name)
    }
    located = (node for node in nodes if isinstance(node, ast.expr | ast.pattern))
    return {n.lineno for n in located if _tests_device(n) or _selects_by_device(n, variables)}


def _tests_device(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr="is_cuda" | "is_cpu"):
            return True
        case ast.Call(func=ast.Name("getattr"), args=[_, ast.Constant("is_cuda" | "is_cpu"), *_]):
            return True
        case ast.Attribute(attr=query, value=ast.Attribute(attr=owner) | ast.Name(owner)):
            return owner in ("cuda", "accelerator", "cudnn") and query in _GPU_QUERIES
        case ast.Compare() | ast.MatchValue() | ast.Call(func=ast.Attribute(attr="startswith")):
            return any(_names_device(child) for child in ast.walk(node))
    return False


def _selects_by_device(node: ast.AST, variables: Collection[str]) -> bool:
    """A lookup or comparison that need not spell "cuda"."""
    match node:
        case ast.Subscript(slice=key) | ast.Call(func=ast.Attribute(attr="get"), args=[key, *_]):
            return _describes_device(key, variables)
        case ast.Compare(left=left, comparators=rest):
            others = [side for side in (left, *rest) if not _describes_device(side, variables)]
            return len(others) <= len(rest) and not all(map(_is_text, others))
    return False


def _describes_device(node: ast.AST, variables: Collection[str]) -> bool:
    """Whether this is a device's type or number."""
    match node:
        case ast.Attribute(attr="type" | "index", value=device):
            return ast.unparse(device).endswith("device")
        case ast.Call(func=ast.Name("str"), args=[device]):
            return ast.unparse(device).endswith("device")
        case ast.Call(func=ast.Attribute(attr="get_device", value=owner)):
            return ast.unparse(owner) != "self"
    return isinstance(node, ast.Name) and node.id in variables


def _is_text(node: ast.AST) -> bool:
    """Such as "mps", which a CPU and a GPU differ from alike."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return all(map(_is_text, node.elts))
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _names_device(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and str(node.value).split(":")[0] in ("cpu", "cuda")
