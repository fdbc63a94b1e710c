"""Puts what Dynamo reports into a line or two about the user's code."""

import contextlib
import re
import traceback
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

from torch._dynamo import exc, utils

from stoker_capture.dynamo_graph import LEAVE_TO_PYTORCH
from stoker_capture.errors import BRANCH_ADVICE, SourceLine, error_at, innermost_line, summary
from stoker_capture.versions import untested_note

_LONGEST_REASON = 200
# Dynamo's way to a value, and the user's.
_SPELLINGS = {
    r"\._(?:modules|parameters|buffers)\['(\w+)'\]": r".\1",
    r"\b(?:G|kwargs)\['(\w+)'\]": r"\1",
    r"dict\(type\((.*?)\)(?:\.__mro__\[\d+\])?\.__dict__\)\['(\w+)'\]": r"\1.\2",
    r"\b__import_": "",
    r"_dot_": ".",
    r"\btarget(?:\.__self__)?(?=\.)": "self",
    r"(?<=_id\()target(?=,)": "the model's class",
    r"\b___stack\d+": "(a value from Python)",
}
# The first that matches a failed guard words it.
_WORDINGS = {
    r"GLOBAL_STATE changed: (.*)": r"PyTorch's settings have changed: \1",
    r"tensor '(.*)' size mismatch at index (\d+)\. expected (\d+), actual (\d+).*": (
        r"\1 has \4 in dimension \2, not \3"
    ),
    r"tensor '(.*)' dispatch key set mismatch.*": r"\1 differs in its device or in inference mode",
    r"tensor '(.*?)' (.*)": r"\1 has a \2",
    r"Duplicate tensors? found: (.*)": r"these are now one tensor: \1",
    r".*?([\w.]+)\._forward(?:_pre)?_hooks.*": r"the hooks of \1 have changed",
    r"___check_(?:type|obj)_id\((.*?), .*": r"\1 has been replaced",
    r"not ___dict_contains\('(\w+)', (.*)\.__dict__\)": r"\2.\1 has been set",
    r"KeyError on (.*)": r"\1 is gone",
    r".*\b(?:kw)?args\b(?!\[).*": "other arguments are given",
    r"(.*(?:[=<>!]=|[<>]|\bis\b|^not\b|\)$).*)": r"\1 no longer holds",
}


def guard_miss(failures: Sequence[str], parameters: Sequence[str]) -> str:
    """`failures` has an entry for each earlier graph of the frame, the last one used first."""
    failure = next((text for text in failures if "BACKEND_MATCH" not in text), None)
    if failure is None:
        return "it takes a path that no call before has taken"
    reason = re.split(r"\s+#|\n", failure.partition(": ")[2])[0].strip()
    for pattern, spelling in _SPELLINGS.items():
        reason = re.sub(pattern, spelling, reason)
    for position, name in enumerate(parameters):
        reason = re.sub(rf"\bargs\[{position}\]", name, reason)
    for pattern, wording in _WORDINGS.items():
        if match := re.fullmatch(pattern, reason):
            return match.expand(wording)[:_LONGEST_REASON]
    return reason[:_LONGEST_REASON]


@contextlib.contextmanager
def graph_breaks() -> Iterator[list[str]]:
    """Afterwards has a line for each place at which Dynamo went back to Python."""
    lines: list[str] = []
    raised = []
    create = exc.Unsupported.__init__

    def remember(self: exc.Unsupported, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        raised.append(self)

    known = len(utils.graph_break_reasons)
    with mock.patch.object(exc.Unsupported, "__init__", remember):
        yield lines
    found = [(cause.reason, cause.user_stack) for cause in utils.graph_break_reasons[known:]]
    for reason, stack in found or [(cause.msg, cause.real_stack) for cause in raised[:1]]:
        if line := _line_in(stack):
            if "generic_jump" in reason or "Data-dependent branch" in reason:
                cause = f"it branches on a tensor's value. {BRANCH_ADVICE}"
            else:
                cause = reason.strip().splitlines()[0]
            lines.append(f"{line} runs in Python, between compiled graphs: {cause}")


def tracing_failure(error: BaseException) -> str:
    line = _line_in(getattr(error, "real_stack", None) or [])
    if isinstance(error, exc.TorchRuntimeError):
        while cause := error.__cause__ or error.__context__:
            error = cause
        advice = "Check that the eager model takes these inputs."
        return str(error_at(line, f"This fails with {summary(error)}", advice))
    advice = LEAVE_TO_PYTORCH + untested_note()
    if "ModuleNotFoundError" in str(error):
        advice = "Dynamo imports the model's files by name: put each one's module in sys.modules."
    return str(error_at(line, f"PyTorch cannot trace this: {summary(error)}", advice))


def _line_in(stack: Sequence[traceback.FrameSummary]) -> SourceLine | None:
    return innermost_line(SourceLine(frame.filename, frame.lineno or 0) for frame in stack[::-1])
