"""State that a model keeps in Python objects from one call to the next.

A graph holds what a call does to tensors in place. It does not hold `self.position += 1` or
`self.keys = torch.cat(...)`, so a compiled model would repeat its first call for ever.
"""

import itertools
import numbers
from collections.abc import Iterator, Mapping

import numpy
from torch import Tensor, nn
from torch._subclasses import FakeTensor

from stoker_capture.errors import SourceLine, error_at
from stoker_capture.outside_state import OutsideState, report_draws
from stoker_capture.rehearsal import Call, Rehearsal
from stoker_capture.snapshot import containers, members

_ADVICE = (
    "A compiled model keeps only the tensors that it writes in place. Keep this in a buffer of "
    "fixed size that exists before the first call, or pass it in and return it."
)
_FIRST_CALL_ADVICE = (
    "A compiled model would repeat the first for ever. Do what happens once in __init__ or in the "
    "factory, and pass in what changes."
)


def refuse_python_state(rehearsal: Rehearsal, first: Call, outside: OutsideState) -> None:
    """Makes a second call, which must compute what `first` did, and change no Python value.

    So a table that is filled once is fine, and so is a tensor that no later call reads. A counter
    is not, even if it has had no effect yet.
    """
    module = rehearsal.module
    before, first_draws = dict(_values(module, outside)), dict(outside.draws)
    kept = {
        rehearsal.flow.storage(x): path
        for path, x in _members(module, outside)
        if isinstance(x, FakeTensor)
    }
    outside.draws.clear()
    second = rehearsal.next_call()
    report_draws(first_draws, outside.draws)
    for storage, read in rehearsal.left_overs_read(second):
        name = kept.get(storage, "a tensor")
        raise error_at(
            read.line, f"This reads {name}, which the call before has set in Python.", _ADVICE
        )
    for path, value in _values(module, outside):
        if before.get(path, value) != value:
            message = f"Each call changes the Python value {path}."
            raise error_at(_line_of(path, module, outside), message, _ADVICE)
    if parting := rehearsal.parting(first, second):
        message = "Here the second call does something else than the first."
        raise error_at(parting.line or _forward_line(module), message, _FIRST_CALL_ADVICE)


def refuse_remembered_sizes(
    rehearsal: Rehearsal, first: Call, other_inputs: Mapping[str, object]
) -> None:
    """Repeats `first` after a call at other sizes.

    Constant tensors are not compared, since a slice of a longer table may equal a shorter one.
    """
    if rehearsal.first_call(other_inputs).error:
        return
    second = rehearsal.next_call()
    for expected, actual in zip(*map(rehearsal.arithmetic, (first, second)), strict=False):
        if expected[0] != actual[0]:
            message = "This depends on the sizes of an earlier call."
            raise error_at(actual[1].line, message, _FIRST_CALL_ADVICE)


def _values(module: nn.Module, outside: OutsideState) -> Iterator[tuple[str, object]]:
    for path, value in _members(module, outside):
        if isinstance(value, numbers.Number | str | itertools.count | None):
            yield path, repr(value)
        elif isinstance(value, Tensor):
            yield path, Tensor
        elif isinstance(value, numpy.ndarray):
            yield path, value.tobytes()
    for path, container in containers(module, outside.values()):
        if path:
            yield path, f"{len(container)} members"


def _members(module: nn.Module, outside: OutsideState) -> Iterator[tuple[str, object]]:
    for path, container in containers(module, outside.values()):
        yield from members(path, container)


def _line_of(path: str, module: nn.Module, outside: OutsideState) -> SourceLine | None:
    for name, variable in outside.variables.items():
        if f"{path}.".startswith(f"{name}."):
            return variable.line
    lines = (outside.names[name] for name in reversed(path.split(".")) if name in outside.names)
    return next(lines, _forward_line(module))


def _forward_line(module: nn.Module) -> SourceLine | None:
    code = getattr(module.forward, "__code__", None)
    return SourceLine(code.co_filename, code.co_firstlineno) if code else None
