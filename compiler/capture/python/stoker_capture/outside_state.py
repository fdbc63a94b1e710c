"""What a call uses outside its module: the user's globals, and Python's and NumPy's generators."""

import contextlib
import dis
import logging
import pickle
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, ModuleType
from typing import Any

from stoker_capture.errors import SourceLine, error_at, is_model_code, is_user_code
from stoker_capture.monitoring import monitor

_NOT_DRAWS = {"seed", "getstate", "setstate", "get_state", "set_state"}


@dataclass
class OutsideState:
    # The user's functions that ran, with their globals.
    functions: list[tuple[CodeType, dict[str, Any]]] = field(default_factory=list)
    # The generator's state before each line's first draw.
    draws: dict[SourceLine, object] = field(default_factory=dict)

    def variables(self) -> Iterator[tuple[str, object, SourceLine]]:
        """Each global that the functions name, with its present value and a line that names it."""
        for code, namespace in self.functions:
            lines = {
                step.argval: SourceLine(code.co_filename, step.positions.lineno)
                for step in reversed(list(dis.get_instructions(code)))
                if step.opcode in dis.hasname and step.positions and step.positions.lineno
            }
            own_class = code.co_qualname.partition(".")[0]
            for name in sorted({*lines, own_class} & namespace.keys()):
                value = namespace[name]
                if _is_user_namespace(value):
                    for member in sorted(lines.keys() & vars(value).keys()):
                        yield f"{name}.{member}", vars(value)[member], lines[member]
                elif name in lines:
                    yield name, value, lines[name]


@contextlib.contextmanager
def watch_outside_state() -> Iterator[OutsideState]:
    state = OutsideState()

    def on_start(code: CodeType, offset: int) -> object:
        if code.co_name != "<module>" and is_user_code(code.co_filename):
            state.functions.append((code, sys._getframe(1).f_globals))
        return sys.monitoring.DISABLE

    def on_call(code: CodeType, offset: int, function: object, first_argument: object) -> object:
        if not is_model_code(code.co_filename):
            return sys.monitoring.DISABLE
        for owner in (getattr(function, "__self__", None), first_argument):
            name = getattr(function, "__name__", "") if _is_generator(owner) else ""
            if name and name not in _NOT_DRAWS and hasattr(owner, name):
                line = SourceLine(code.co_filename, sys._getframe(1).f_lineno)
                if line not in state.draws:
                    state.draws[line] = _generator_state(owner)
        return None

    with monitor({sys.monitoring.events.PY_START: on_start, sys.monitoring.events.CALL: on_call}):
        yield state


def report_draws(first: OutsideState, second: OutsideState) -> None:
    """Refuses the user's draws that differ between two calls, and warns of a library's."""
    message = "This draws a random number in Python, which a compiled model would repeat for ever."
    for line, state in second.draws.items():
        if state == first.draws.get(line):
            continue
        if is_user_code(line.file):
            advice = "Use torch.rand, pass the number in, or draw it only if self.training."
            raise error_at(line, message, advice)
        logging.getLogger(__name__).warning("warning: %s", line.explain(message))


def _is_user_namespace(value: object) -> bool:
    if isinstance(value, type):
        value = sys.modules.get(value.__module__)
    return isinstance(value, ModuleType) and is_user_code(vars(value).get("__file__") or "<none>")


def _is_generator(value: object) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = [getattr(numpy, name, random.Random) for name in ("RandomState", "Generator")]
    return issubclass(type(value), (random.Random, *kinds))


def _generator_state(generator: object) -> object:
    return object() if isinstance(generator, random.SystemRandom) else pickle.dumps(generator)
