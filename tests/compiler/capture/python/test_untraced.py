import numpy as np
import pytest
import torch
from compiler.capture.python.one_input import Function

from stoker_capture import CaptureError, Declaration, capture
from stoker_capture.export import export_at

BATCH = Declaration.parse({"x": "f32[batch, 3]"}, {"batch": "2..8"})


def or_else_itself(attempt):
    def function(x):
        try:
            return attempt(x)
        except Exception:
            return x

    return function


@pytest.mark.parametrize(
    "attempt", [lambda x: x if x.sum() > 0 else -x, lambda x: torch.from_numpy(np.sin(x.numpy()))]
)
def test_a_fallback_that_only_tracing_takes_is_refused(attempt, tmp_path):
    with pytest.raises(CaptureError, match=r"test_untraced.py:\d+: .*The model catches the error"):
        capture(Function(or_else_itself(attempt)), BATCH, tmp_path)


def test_a_fallback_that_eager_takes_too_is_captured(tmp_path):
    assert capture(Function(or_else_itself(lambda x: x.sum(5))), BATCH, tmp_path)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.manual_seed(0) and x + torch.randn(3),
        lambda x: x + torch.randn(3, generator=torch.Generator().manual_seed(0)),
    ],
)
def test_a_seed_in_the_call_is_refused(function, tmp_path):
    line = function.__code__.co_firstlineno
    with pytest.raises(CaptureError, match=f"test_untraced.py:{line}: .*generator"):
        capture(Function(function), BATCH, tmp_path)


def test_a_size_that_varies_is_an_int():
    module = Function(lambda x: x.sin() if isinstance(x.shape[0], int) else x.cos())
    program = export_at(module, BATCH, {"batch": 4}).program
    assert program.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
