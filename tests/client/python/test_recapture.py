"""Nothing that a model reads is baked into what `stoker.compile` runs."""

import contextlib
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules.module import register_module_forward_hook

import stoker

pytestmark = pytest.mark.usefixtures("no_grad")

SHIFT = 2


class Inner(nn.Module):
    POWER = 2

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)
        self.config = SimpleNamespace(scales=[1, 2])
        self.table = torch.arange(4.0)

    def finish(self, x):
        return functional.relu(x) ** self.POWER + self.table

    def forward(self, x):
        return self.finish(self.norm(self.linear(x)) * self.config.scales[1])


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Inner()
        self.negate = False
        factor = 3
        self.scale = lambda x: x * factor

    def forward(self, x):
        y = self.scale(self.inner(x)) + SHIFT
        return -y if self.negate else y


def patched(owner, name, value):
    return mock.patch.object(owner, name, value)


def closure_set(function, value):
    function.__closure__[0].cell_contents = value
    return contextlib.nullcontext()


def add_one(module, inputs, output):
    return output + 1


CHANGES = {
    "self.negate == False no longer": lambda m: patched(m, "negate", True),
    "self.inner.config.scales[1] == 2": lambda m: patched(m.inner.config, "scales", [1, 5]),
    "self.inner.POWER == 2": lambda m: patched(Inner, "POWER", 3),
    "SHIFT == 2": lambda m: patched(sys.modules[__name__], "SHIFT", 7),
    "== 3 no longer": lambda m: closure_set(m.scale, 4),
    "self.inner.norm.training": lambda m: patched(m.inner.norm, "training", True),
    "self.inner.linear has been replaced": lambda m: mock.patch.dict(
        m.inner._modules, linear=nn.Tanh()
    ),
    "self.inner.forward": lambda m: patched(m.inner, "forward", torch.sin),
    "relu": lambda m: patched(functional, "relu", torch.tanh),
    "a method was replaced": lambda m: patched(Inner, "finish", lambda self, x: x),
    "was replaced in its class": lambda m: patched(nn.Linear, "forward", lambda self, x: x),
    "the hooks of self.inner": lambda m: m.inner.register_forward_hook(add_one),
    "the hooks of self have": lambda m: m.register_forward_pre_hook(lambda m, args: args[0] * 2),
    "the hooks for all modules": lambda m: register_module_forward_hook(add_one),
    "settings have changed: autocast": lambda m: torch.autocast("cpu"),
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_change_is_captured_again_and_named(reason, said, native_calls):
    torch.manual_seed(0)
    model, x = Outer().eval(), torch.randn(3, 4)
    fast = stoker.compile(model, "sim")
    before = fast(x)
    assert said() == []
    with CHANGES[reason](model):
        changed = fast(x)
        torch.testing.assert_close(changed, model(x))
    assert not torch.equal(changed, before)
    (line,) = said()
    assert line.startswith("stoker: Outer: capturing again (2 of at most 16): ")
    assert reason in line
    assert "\n" not in line
    torch.testing.assert_close(fast(x), model(x))
    assert (native_calls.count("load"), native_calls.count("call")) == (2, 3)


def test_weights_are_live(front_end, native_calls):
    model, x = Outer().eval(), torch.randn(3, 4)
    fast, inner = front_end(model), model.inner
    edits = [
        lambda: None,
        lambda: inner.linear.weight.data.mul_(2),
        lambda: inner.norm.running_var.fill_(0.25),
        lambda: setattr(inner.linear, "bias", nn.Parameter(torch.ones(4))),
        lambda: setattr(inner.linear.weight, "data", torch.eye(4)),
        lambda: setattr(inner, "table", torch.ones(4)),
        lambda: model.load_state_dict(Outer().state_dict(), assign=True),
    ]
    for edit in edits:
        edit()
        torch.testing.assert_close(fast(x), model(x))
    assert (native_calls.count("load"), native_calls.count("call")) == (1, len(edits))
    model.double()
    torch.testing.assert_close(fast(x.double()), model(x.double()))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(2)
        self.total = nn.Buffer(torch.zeros(2))
        self.history = torch.zeros(0, 2)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        self.total.data += x.sum(0)
        self.history = torch.cat([self.history, x])
        return self.norm(x) + self.total * self.calls


def test_state_is_written_as_in_eager(front_end):
    model, reference = Stateful(), Stateful()
    fast = front_end(model)
    for x in torch.randn(3, 4, 2):
        torch.testing.assert_close(fast(x), reference(x))
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
    assert torch.equal(model.history, reference.history)
    assert model.calls == 3


def test_a_reason_does_not_show_dynamos_names(said):
    module = torch.nn.Linear(2, 2)
    fast = stoker.compile(module, "sim")
    fast(torch.ones(2))
    torch.nn.utils.parametrizations.weight_norm(module)
    torch.testing.assert_close(fast(torch.ones(2)), module(torch.ones(2)))
    assert said()[-1].endswith("the model's class has been replaced")

    scaled = stoker.compile(lambda x: x * x.sum().item(), "sim")
    for value in 1.0, 2.0:
        scaled(torch.full([1], value))
    assert said()[-1].endswith("(a value from Python) == 1.0 no longer holds")


def test_a_default_argument_is_guarded():
    def scale(x, factor=2):
        return x * factor

    fast = stoker.compile(lambda x: scale(x), "sim")
    assert fast(torch.ones(1)) == 2
    scale.__defaults__ = (3,)
    assert fast(torch.ones(1)) == 3


def test_a_counter_does_not_use_up_the_captures():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.position = 2

        def forward(self, x):
            self.position += 1
            return x[: self.position].sum()

    fast = stoker.compile(Counting(), "sim", max_captures=2)
    assert [fast(torch.ones(9)).item() for _ in range(5)] == [3, 4, 5, 6, 7]


def test_sizes_become_dynamic_but_for_zero_and_one(said, native_calls):
    def function(x):
        return x.sum(0) * 2 if x.shape[0] <= 1 else x.sum(0) + (100 if x.shape[0] > 64 else 0)

    fast = stoker.compile(function, "sim")
    for size in (4, 7, 2, 64, 1, 0, 65, 900):
        x = torch.ones(size, 3)
        assert torch.equal(fast(x), function(x))
    assert native_calls.count("load") == 5
    assert said()[0].endswith("(2 of at most 16): x has 7 in dimension 0, not 4")


def test_arguments_that_are_no_tensors(front_end):
    def function(x, count, scale, options):
        return getattr(x * count * scale, options["end"])(), count + 1

    fast, x = front_end(function), torch.arange(3.0)
    for count, scale, end in [(2, 0.5, "sum"), (3, 0.25, "sum"), (-1, 0.125, "sum"), (0, 2, "max")]:
        arguments = (x, count, scale, {"end": end})
        assert fast(*arguments) == function(*arguments)


def test_inputs_that_share_memory(front_end, said):
    def function(a, b):
        a.add_(1)
        return b * 2

    fast = front_end(function)
    for pair in (lambda x: (x[:3], x[3:]), lambda x: (y := x[:3], y), lambda x: (x[:3], x[1:4])):
        ours, eagers = torch.arange(6.0), torch.arange(6.0)
        assert torch.equal(fast(*pair(ours)), function(*pair(eagers)))
        assert torch.equal(ours, eagers)
    assert "PyTorch runs the calls in which a written input shares memory" in said()[-1]


def test_capture_stops_at_the_limit(said):
    fast, x = stoker.compile(lambda x, name: x * len(name), "sim", max_captures=2), torch.ones(1)
    assert [fast(x, "a").item(), fast(x, "bb").item()] == [1, 2]
    with pytest.raises(stoker.GuardError, match=r"2, which is the limit: name == 'bb' no longer"):
        fast(x, "ccc")
    assert [fast(x, "a").item(), fast(x, "bb").item()] == [1, 2]
    assert len(said()) == 1


def test_models_of_one_class_have_a_limit_each(native_calls):
    for width in range(1, 11):
        model, x = nn.Linear(width, 1), torch.ones(width)
        torch.testing.assert_close(stoker.compile(model, "sim", max_captures=1)(x), model(x))
    assert native_calls.count("call") == 10
