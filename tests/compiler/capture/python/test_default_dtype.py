import contextlib

import pytest
import torch
from compiler.capture.python.one_input import Function
from models.checking import build

import stoker
from stoker_capture import CaptureError, Declaration, capture

INTEGERS = Declaration.parse({"x": "i64[3]"}, {})
X = torch.tensor([2, 3, 257])
ALMOST_THREE = 3 - 1e-9  # It is 3 in every dtype but float64.


@contextlib.contextmanager
def default_dtype(dtype):
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def depends_on_the_default(x):
    return (
        x > ALMOST_THREE,
        x == 256.0,
        x.clone().le_(ALMOST_THREE),
        torch.isin(x, ALMOST_THREE),
        x % 0.3,
        x / 7 + torch.ones(3),
        torch.logspace(0, 1, 3),
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_default_that_forward_sets_for_a_while_is_followed(dtype, tmp_path):
    module = Function(default_dtype(dtype)(depends_on_the_default))
    torch.testing.assert_close(build(module, INTEGERS, tmp_path).load()(X), module(X))


def test_a_bundle_keeps_the_default_that_it_was_captured_with(tmp_path):
    model = build(Function(depends_on_the_default), INTEGERS, tmp_path).load()
    with default_dtype(torch.float64):
        got = model(X)
    torch.testing.assert_close(got, depends_on_the_default(X))


def test_stoker_compile_follows_the_default():
    fast = stoker.compile(depends_on_the_default, "sim")
    for dtype in torch.float32, torch.float64:
        with default_dtype(dtype):
            torch.testing.assert_close(fast(X), depends_on_the_default(X))


def test_a_default_that_outlasts_the_call_is_refused(tmp_path):
    def function(x):
        y = x / 3
        torch.set_default_dtype(torch.float64)
        return y

    with pytest.raises(CaptureError, match=r"calls after it.*\s+torch.set_default_dtype"):
        capture(Function(function), INTEGERS, tmp_path)
    assert torch.get_default_dtype() == torch.float32
