"""Tries capture on small models, before it is trusted with a PyTorch that it has not met.

A private function that PyTorch still has but no longer calls would take a patch without complaint.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import nn

from stoker_capture.coverage import holds
from stoker_capture.declaration import Declaration
from stoker_capture.errors import CaptureError, summary
from stoker_capture.export import Trace, export_at
from stoker_capture.other_calls import check_other_calls
from stoker_capture.snapshot import PythonState
from stoker_capture.versions import unsupported

type Step = Callable[[Any, torch.Tensor], object]

_SIZES = {"n": 3}


class _Model(nn.Module):
    def __init__(self, step: Step) -> None:
        super().__init__()
        # Capture watches only the user's files.
        self.step = FunctionType(step.__code__.replace(co_filename="probe.py"), step.__globals__)
        self.inner = nn.Module()
        self.inner.total = nn.Buffer(torch.zeros(2))
        self.scales = iter(range(100))

    def forward(self, x: torch.Tensor) -> object:
        return self.step(self, x)


def _trace(step: Step) -> Trace:
    module, declaration = _Model(step), Declaration.parse({"x": "f32[n, 2]"}, {"n": "1..4"})
    state = PythonState(module)
    with state.restored():
        trace = export_at(module, declaration, _SIZES)
    check_other_calls(module, declaration, _SIZES, state)
    return trace


def _guards_size_one(step: Step) -> bool:
    return not holds([guard.condition for guard in _trace(step).guards], {"n": 1})


def _records(operator: object, step: Step) -> bool:
    targets = (node.target for node in _trace(step).program.graph.nodes)
    return any(getattr(target, "overloadpacket", None) is operator for target in targets)


def _refuses(words: str, step: Step) -> bool:
    try:
        _trace(step)
    except CaptureError as error:
        return words in str(error)
    return False


def _assigns(self: Any, x: torch.Tensor) -> torch.Tensor:
    self.inner.total = self.inner.total + x[0]
    return x + 1


def _multiplies_in_half(self: Any, x: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cuda"):
        return x @ x.T


_PROBES: dict[str, Callable[[], bool]] = {
    "a branch on size 1": lambda: _guards_size_one(lambda _, x: -x if x.shape[0] == 1 else x + 1),
    "a squeezed size": lambda: _guards_size_one(lambda _, x: x.squeeze(0)),
    "an assignment to a buffer": lambda: _records(torch.ops.aten.copy_, _assigns),
    "autocast's casts": lambda: _records(torch.ops.aten.to, _multiplies_in_half),
    "an assignment to .data": lambda: _refuses(".data", lambda _, x: setattr(x, "data", -x)),
    "a test of the device": lambda: _refuses("tests the device", lambda _, x: x + x.is_cuda),
    "state in Python": lambda: _refuses("second call", lambda self, x: x * next(self.scales)),
}


@functools.cache
def require_working_capture() -> None:
    for subject, is_seen in _PROBES.items():
        try:
            seen = is_seen()
        except Exception as error:
            reason = f"capture fails with {summary(error.__cause__ or error)}"
            raise CaptureError(unsupported(reason)) from error
        if not seen:
            raise CaptureError(unsupported(f"capture would miss {subject}."))
