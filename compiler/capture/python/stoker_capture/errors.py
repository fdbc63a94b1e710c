"""The error that users see, and how it finds the line of theirs to point at."""

import functools
import linecache
import logging
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

import torch

from stoker_capture.versions import untested_note

_TORCH = PurePath(torch.__file__).parent
_CAPTURE = PurePath(__file__).parent
_STANDARD_LIBRARY = PurePath(sysconfig.get_path("stdlib"))
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}

BRANCH_ADVICE = (
    "Use torch.where to choose between values, or torch.cond to choose between branches."
)


class CaptureError(Exception):
    """The model or its declaration cannot be captured. The message says where, and what to do."""


@functools.cache
def is_user_code(file: str) -> bool:
    """Whether `file` is neither installed nor generated."""
    path = PurePath(file)
    return is_model_code(file) and not _PACKAGE_FOLDERS.intersection(path.parts)


@functools.cache
def is_model_code(file: str) -> bool:
    """Whether `file` is the user's, or that of a library other than PyTorch and Stoker."""
    path = PurePath(file)
    if file.startswith("<") or path.is_relative_to(_TORCH) or path.is_relative_to(_CAPTURE):
        return False
    if path.match("stoker/_*.py"):
        return False
    if _PACKAGE_FOLDERS.intersection(path.parts):
        return "sympy" not in path.parts
    return not path.is_relative_to(_STANDARD_LIBRARY)


def portable_path(file: str) -> str:
    """`file` relative to its Python package or to the workspace, so the same on every machine."""
    path = PurePath(file)
    for index, part in reversed(list(enumerate(path.parts))):
        if part in _PACKAGE_FOLDERS:
            return str(PurePath(*path.parts[index + 1 :]))
    if not path.is_absolute():
        return file
    # Bazel runs an action in the workspace's mirror, with generated files under bazel-out/*/bin.
    for root in (os.getcwd(), *sorted(sys.path, key=len, reverse=True)):
        if root and path.is_relative_to(root):
            parts = path.relative_to(root).parts
            return str(PurePath(*(parts[3:] if parts[0] == "bazel-out" else parts)))
    return path.name


@dataclass(frozen=True)
class SourceLine:
    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def explain(self, message: str) -> str:
        return f"{self}: {message}\n    {self.text}"

    def __str__(self) -> str:
        return f"{portable_path(self.file)}:{self.number}"


def innermost_line(lines: Iterable[SourceLine]) -> SourceLine | None:
    """Of a stack listed from the inside out, the first line that is the model's own."""
    return next((line for line in lines if is_model_code(line.file)), None)


def current_line() -> SourceLine | None:
    frames = traceback.walk_stack(sys._getframe())
    return innermost_line(SourceLine(frame.f_code.co_filename, line) for frame, line in frames)


def line_in_trace(stack_trace: str) -> SourceLine | None:
    frames = reversed(re.findall(r'File "(.+)", line (\d+)', stack_trace))
    return innermost_line(SourceLine(file, int(number)) for file, number in frames)


def error_at(line: SourceLine | None, message: str, advice: str) -> CaptureError:
    return CaptureError(f"{line.explain(message) if line else message}\n{advice}")


def warn_at(line: SourceLine | None, message: str) -> None:
    logging.getLogger(__name__).warning("warning: %s", line.explain(message) if line else message)


def report_at(line: SourceLine, message: str, advice: str) -> None:
    """Refuses a line of the user's, and warns of one in a library, which they cannot change."""
    if is_user_code(line.file):
        raise error_at(line, message, advice)
    warn_at(line, message)


def failed_line(cause: BaseException) -> SourceLine | None:
    """The user's line that led to `cause`, or else a library's."""
    frames = reversed(list(traceback.walk_tb(cause.__traceback__)))
    lines = [SourceLine(frame.f_code.co_filename, line) for frame, line in frames]
    return next((line for line in lines if is_user_code(line.file)), innermost_line(lines))


def error_from(cause: BaseException, message: str, advice: str) -> CaptureError:
    return error_at(failed_line(cause), message, advice)


def internal_error(cause: BaseException) -> str:
    where = [
        f" at {portable_path(f.filename)}:{f.lineno}"
        for f in traceback.extract_tb(cause.__traceback__)
    ]
    return (
        f"internal error{''.join(where[-1:])}: {summary(cause)}\n"
        "This is a fault in Stoker, not in your model. Please report it with this message, "
        f"and with the traceback that STOKER_TRACEBACK=1 adds.{untested_note()}"
    )


def summary(cause: BaseException) -> str:
    first_paragraph = str(cause).strip().split("\n\n")[0]
    return f"{type(cause).__name__}: {first_paragraph}"
