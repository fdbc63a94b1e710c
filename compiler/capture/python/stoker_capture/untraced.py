"""What a call does that export passes over in silence."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from stoker_capture.errors import (
    BRANCH_ADVICE,
    SourceLine,
    current_line,
    error_at,
    is_model_code,
    report_at,
    summary,
)
from stoker_capture.monitoring import calls_from_model, monitor

_SEEDING = (
    torch.manual_seed,
    torch.set_rng_state,
    torch.cuda.manual_seed,
    torch.cuda.manual_seed_all,
)
# PyTorch raises most of these as a plain RuntimeError or TypeError.
_NEEDS_VALUES = re.compile(
    r"DataDependent|DynamicOutputShape|FakeTensor|tensor subclasses|Sym(Int|Float|Bool)"
)


@contextlib.contextmanager
def report_seeding() -> Iterator[None]:
    with calls_from_model(_SEEDING) as lines:
        yield
    for line in lines:
        report_at(
            line,
            "This sets the random generator on each call, which a compiled model would not.",
            "Seed it before you call the model, or draw the numbers in __init__.",
        )


class RefuseGenerators(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if kwargs and kwargs.get("generator") is not None:
            raise error_at(
                current_line(),
                "This draws from a generator of its own, which a graph cannot hold.",
                "Leave it out, pass the numbers in, or draw them in __init__.",
            )
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def report_caught_failures() -> Iterator[None]:
    """An `except` in the model may catch what only tracing raises, and capture its fallback."""
    failures: dict[BaseException, SourceLine] = {}

    def on_raise(code: CodeType, offset: int, error: BaseException) -> None:
        if is_model_code(code.co_filename) and _NEEDS_VALUES.search(summary(error)):
            failures[error] = SourceLine(code.co_filename, sys._getframe(1).f_lineno)

    with monitor({sys.monitoring.events.RAISE: on_raise}):
        yield
    for line in failures.values():
        report_at(
            line,
            "This needs a value that is not known until the model runs. The model catches the "
            "error, so capture would take a path that eager does not.",
            f"Compute it with tensors. {BRANCH_ADVICE}",
        )
