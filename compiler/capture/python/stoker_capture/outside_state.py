"""What a call uses outside its module: variables, and the generators of Python and NumPy."""

import contextlib
import dis
import gc
import operator
import pickle
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from stoker_capture.errors import SourceLine, is_model_code, is_user_code, report_at
from stoker_capture.monitoring import monitor

_NOT_DRAWS = {"seed", "getstate", "setstate", "get_state", "set_state"}
_UNBOUND = object()


class Variable(NamedTuple):
    """A global, a variable of a closure, or an attribute."""

    owner: Any
    key: str
    line: SourceLine | None = None  # One that names it.

    def get(self) -> object:
        if isinstance(self.owner, dict):
            return self.owner.get(self.key, _UNBOUND)
        if isinstance(self.owner, type | ModuleType):  # Without inheritance and descriptors.
            return vars(self.owner).get(self.key, _UNBOUND)
        try:
            return getattr(self.owner, self.key)
        except (AttributeError, ValueError):  # The second for an empty cell.
            return _UNBOUND

    def set(self, value: object) -> bool:
        """Returns whether that is a change."""
        if self.get() is value:
            return False
        is_dict = isinstance(self.owner, dict)
        if value is _UNBOUND:
            (operator.delitem if is_dict else delattr)(self.owner, self.key)
        else:
            (operator.setitem if is_dict else setattr)(self.owner, self.key, value)
        return True


@dataclass
class OutsideState:
    # Those that the user's functions which ran can reach by name.
    variables: dict[str, Variable] = field(default_factory=dict)
    # The first line of those functions that has each name.
    names: dict[str, SourceLine] = field(default_factory=dict)
    # The generator's state before each line's first draw.
    draws: dict[SourceLine, object] = field(default_factory=dict)

    def values(self) -> dict[str, object]:
        return {name: variable.get() for name, variable in self.variables.items()}


@contextlib.contextmanager
def watch_outside_state(
    functions: Mapping[CodeType, list[FunctionType]], on_variable: Callable[[Variable], None]
) -> Iterator[OutsideState]:
    """Calls `on_variable` for each variable, before the first function that names it runs."""
    state = OutsideState()
    known = set()

    def on_start(code: CodeType, offset: int) -> object:
        if code.co_name == "<module>" or not is_user_code(code.co_filename):
            return sys.monitoring.DISABLE
        lines = _lines_of_names(code)
        state.names = lines | state.names
        found = list(_globals(code, sys._getframe(1).f_globals, lines))
        found += [
            pair for function in functions.get(code, []) for pair in _enclosed(function, lines)
        ]
        for name, variable in found:
            if (id(variable.owner), variable.key) not in known:
                known.add((id(variable.owner), variable.key))
                while name in state.variables:
                    name += "'"
                state.variables[name] = variable
                on_variable(variable)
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


def report_draws(first: Mapping[SourceLine, object], second: Mapping[SourceLine, object]) -> None:
    """Refuses the user's draws that differ between two calls, and warns of a library's."""
    message = "This draws a random number in Python, which a compiled model would repeat for ever."
    advice = "Use torch.rand, pass the number in, or draw it only if self.training."
    for line, state in second.items():
        if state != first.get(line):
            report_at(line, message, advice)


def user_functions() -> dict[CodeType, list[FunctionType]]:
    """A frame does not lead to its function. Those that a call makes hold only its own locals."""
    functions = defaultdict(list)
    for function in gc.get_objects():
        if type(function) is FunctionType and is_user_code(function.__code__.co_filename):
            functions[function.__code__].append(function)
    return functions


def _lines_of_names(code: CodeType) -> dict[str, SourceLine]:
    return {
        step.argval: SourceLine(code.co_filename, step.positions.lineno)
        for step in reversed(list(dis.get_instructions(code)))
        if step.opcode in dis.hasname or step.opcode in dis.hasfree
        if step.positions and step.positions.lineno
    }


def _globals(
    code: CodeType, namespace: dict[str, Any], lines: Mapping[str, SourceLine]
) -> Iterator[tuple[str, Variable]]:
    for step in dis.get_instructions(code):
        if step.opname.endswith("_GLOBAL") and step.argval in lines:
            yield step.argval, Variable(namespace, step.argval, lines[step.argval])
    own_class = code.co_qualname.partition(".")[0]
    for name in sorted({*lines, own_class} & namespace.keys()):
        yield from _attributes(name, namespace[name], lines)


def _enclosed(
    function: FunctionType, lines: Mapping[str, SourceLine]
) -> Iterator[tuple[str, Variable]]:
    code = function.__code__
    start = SourceLine(code.co_filename, code.co_firstlineno)
    for key in ("__defaults__", "__kwdefaults__"):
        yield f"{code.co_name}.{key}", Variable(function, key, start)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        variable = Variable(cell, "cell_contents", lines.get(name, start))
        yield name, variable
        yield from _attributes(name, variable.get(), lines)


def _attributes(
    name: str, owner: object, lines: Mapping[str, SourceLine]
) -> Iterator[tuple[str, Variable]]:
    if _is_user_namespace(owner):
        for key, line in lines.items():
            if not key.startswith("__"):
                yield f"{name}.{key}", Variable(owner, key, line)


def _is_user_namespace(value: object) -> bool:
    if isinstance(value, type | FunctionType):
        value = sys.modules.get(value.__module__)
    return isinstance(value, ModuleType) and is_user_code(vars(value).get("__file__") or "<none>")


def _is_generator(value: object) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = [getattr(numpy, name, random.Random) for name in ("RandomState", "Generator")]
    return issubclass(type(value), (random.Random, *kinds))


def _generator_state(generator: object) -> object:
    return object() if isinstance(generator, random.SystemRandom) else pickle.dumps(generator)
