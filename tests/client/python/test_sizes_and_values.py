"""A size that is passed on as an integer, and a branch on a tensor's value."""

import warnings

import pytest
import torch
from harness import compile_archives

import stoker
from stoker_capture import Declaration, capture


def plain_shuffle(x: torch.Tensor, n: int) -> torch.Tensor:
    return x[torch.multinomial(torch.ones(n), n)]


with warnings.catch_warnings(action="ignore"):
    HELPERS = {"plain": plain_shuffle, "script": torch.jit._script.script(plain_shuffle)}


def assert_shuffles(function):
    torch.manual_seed(0)
    assert sorted(function(torch.arange(4.0)).tolist()) == [0, 1, 2, 3]
    first, second = (function(torch.arange(7.0)).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second


@pytest.mark.parametrize("helper", HELPERS)
def test_a_size_is_passed_on_as_an_integer(front_end, helper, native_calls):
    shuffle = HELPERS[helper]
    assert_shuffles(front_end(lambda x: shuffle(x, x.shape[0])))
    assert native_calls.count("call") == 3


@pytest.mark.parametrize("helper", HELPERS)
def test_a_bundle_passes_a_size_on_as_an_integer(helper, tmp_path):
    class Shuffle(torch.nn.Module):
        def forward(self, x):
            return HELPERS[helper](x, x.shape[0])

    archives = capture(Shuffle(), Declaration.parse({"x": "f32[n]"}, {"n": "1..64"}), tmp_path)
    compile_archives(archives, tmp_path / "m.stk")
    assert_shuffles(stoker.load(tmp_path / "m.stk", device="sim"))


def by_sign(x):
    x = x.tanh()
    if x.sum() > 0:
        return x * 2
    return x - 1


def test_a_branch_on_a_value_is_taken_on_each_call(front_end, native_calls):
    fast = front_end(by_sign)
    for sign in (1, -1, 1):
        x = torch.full([3], float(sign))
        torch.testing.assert_close(fast(x), by_sign(x))
    assert (native_calls.count("load"), native_calls.count("call")) == (3, 6)


def test_stoker_compile_names_the_branch(said):
    stoker.compile(by_sign, "sim")(torch.ones(3))
    (line,) = said()
    assert f"values.py:{by_sign.__code__.co_firstlineno + 2} runs in Python" in line
    assert "torch.cond" in line
