"""Calls a model on fake tensors, to learn whether two calls are the same program.

A graph is one call: the first, on a CPU. Whatever Python does to make another call differ, and
however it is spelled, shows in the operators that run.
"""

import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple
from unittest import mock

import torch
from torch import nn
from torch._export.utils import _compiling_state_context
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from stoker_capture.assignments import fits
from stoker_capture.calling import bind, inference, uncompiled_branches
from stoker_capture.dataflow import Dataflow, Step, Value
from stoker_capture.errors import SourceLine, current_line, failed_line, is_model_code
from stoker_capture.monitoring import monitor

# Setting a real tensor's `data` would make it fake. Export has refused whatever changes it.
_UNSETTABLE_DATA = property(lambda tensor: tensor.detach(), lambda tensor, value: None)


class Moment(NamedTuple):
    time: int
    line: SourceLine | None


@dataclass
class Call:
    # The results, and what is left in the tensors that outlive the call.
    effects: dict[object, object] = field(default_factory=dict)
    error: Exception | None = None
    steps: list[tuple[int, Moment]] = field(default_factory=list)
    # For each jump in the model's code, where it went each time.
    jumps: dict[tuple[CodeType, int], list[tuple[int, Moment]]] = field(default_factory=dict)

    def detours(self, other: "Call") -> Iterator[Moment]:
        """The jumps that went elsewhere than in `other`."""
        for jump, taken in self.jumps.items():
            for ours, theirs in zip(taken, other.jumps.get(jump, []), strict=False):
                if ours[0] != theirs[0]:
                    yield ours[1]


class Rehearsal:
    """Calls leave fake tensors in Python's state, so make them under `PythonState.restored`."""

    def __init__(self, module: nn.Module, inputs: Mapping[str, object]) -> None:
        self.module = module
        self._inputs = inputs
        self._fake_mode = FakeTensorMode(
            shape_env=ShapeEnv(), allow_non_fake_inputs=True, static_shapes=True
        )
        self.flow = Dataflow(self._fake_mode, self._on_step)
        self._left_overs: dict[int, torch.UntypedStorage] = {}
        self._given = {name: self.flow.number(Step(name)) for name in inputs}
        self._assigned: list[tuple[dict[str, torch.Tensor | None], str, torch.Tensor]] = []
        self._buffers = [
            (owner._buffers, name, tensor)
            for owner in module.modules()
            for name, tensor in owner._buffers.items()
            if tensor is not None
        ]
        self._clock = itertools.count()
        self._current = Call()

    def now(self, line: SourceLine | None) -> Moment:
        return Moment(next(self._clock), line)

    def first_call(self, inputs: Mapping[str, object] | None = None) -> Call:
        self.flow.contents |= self.flow.initial
        return self._call(inputs or self._inputs)

    def next_call(self) -> Call:
        """Has the numbers of the call before, unless it depends on it in a way that no graph does.

        State that the graph carries gets its first number back. Anything else that was made from
        inputs or state gets a new one. A table that was made from constants keeps its own.
        """
        flow = self.flow
        state = flow.written | {flow.storage(old) for _, _, old in self._assigned}
        carried = {flow.initial[storage] for storage in state} & flow.read
        varying = flow.descendants([*self._given.values(), *carried])
        for table, name, old in self._assigned:
            new = table[name]
            assert new is not None
            if varying & {flow.contents[flow.storage(tensor)] for tensor in (old, new)}:
                table[name] = old
        for storage, number in flow.contents.items():
            if number in varying and storage in flow.initial:
                flow.contents[storage] = flow.initial[storage]
            elif number in varying:
                flow.contents[storage] = flow.number(Step("left over", result=len(flow.steps)))
                self._left_overs[flow.contents[storage]] = storage
        return self._call(self._inputs)

    def parting(self, expected: Call, actual: Call) -> Moment | None:
        """The last branch that `actual` takes differently before it computes something else.

        Without such a branch, the step that differs. None if both calls compute the same.
        """
        if (expected.effects, type(expected.error)) == (actual.effects, type(actual.error)):
            return None
        own = self._needed(actual) - self._needed(expected)
        end = self.now(failed_line(actual.error) if actual.error else None)
        step = next((moment for number, moment in actual.steps if number in own), end)
        return max((m for m in actual.detours(expected) if m.time < step.time), default=step)

    def left_overs_read(self, call: Call) -> Iterator[tuple[torch.UntypedStorage, Moment]]:
        """What the call before made from its inputs, and `call` computes with."""
        for number, moment in call.steps:
            for source in self.flow.steps[number].sources:
                if source in self._left_overs:
                    yield self._left_overs[source], moment

    def arithmetic(self, call: Call) -> list[tuple[object, Moment]]:
        """The operators that lead from the inputs to the effects, with their scalar operands."""
        wanted = self._needed(call) & self.flow.descendants(self._given.values())
        steps = ((self.flow.steps[n], moment) for n, moment in call.steps if n in wanted)
        return [((s.operator, [x for x in s.operands if isinstance(x, str)]), m) for s, m in steps]

    def _needed(self, call: Call) -> set[int]:
        values = (value for value in call.effects.values() if isinstance(value, Value))
        return self.flow.ancestors(value.number for value in values)

    def _call(self, inputs: Mapping[str, object]) -> Call:
        call = self._current = Call()
        flow = self.flow
        flow.read.clear()
        flow.written.clear()
        with self._fake_mode:
            tensors = {n: torch.empty_like(x) for n, x in inputs.items() if torch.is_tensor(x)}
        flow.contents |= {flow.storage(x): self._given[name] for name, x in tensors.items()}
        args, kwargs = bind(self.module, {**inputs, **tensors})
        try:
            with (
                inference(),
                uncompiled_branches(),
                _compiling_state_context(),
                mock.patch.object(torch.Tensor, "data", _UNSETTABLE_DATA),
                monitor({sys.monitoring.events.BRANCH: self._on_branch}),
                self._fake_mode,
                flow,
            ):
                result = self.module(*args, **kwargs)
        except Exception as error:
            call.error = error
            return call
        self._assigned = [
            (table, name, old)
            for table, name, old in self._buffers
            if table.get(name) is not old and fits(table.get(name), old)
        ]
        leaves, _ = pytree.tree_flatten_with_path((result, tensors))
        call.effects |= {path: flow.value(leaf) for path, leaf in leaves}
        call.effects |= {(id(t), name): flow.value(t[name]) for t, name, _ in self._assigned}
        for storage, initial in flow.initial.items():
            if flow.contents[storage] != initial:
                call.effects[storage] = Value(flow.contents[storage], "")
        return call

    def _on_step(self, number: int) -> None:
        self._current.steps.append((number, self.now(current_line())))

    def _on_branch(self, code: CodeType, offset: int, target: int) -> object:
        if code.co_name == "<module>" or not is_model_code(code.co_filename):
            return sys.monitoring.DISABLE
        line = _line_at(code, offset)
        self._current.jumps.setdefault((code, offset), []).append((target, self.now(line)))
        return None


def _line_at(code: CodeType, offset: int) -> SourceLine | None:
    """The frame's own line is already that of the jump's target."""
    number = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return SourceLine(code.co_filename, number) if number else None
