"""A compiled module is the module."""

import copy
import gc
import inspect
import pickle
import weakref

import pytest
import torch
from torch import nn

import stoker

pytestmark = pytest.mark.usefixtures("no_grad")

X = torch.ones(2, 4)


class Base(nn.Module):
    WIDTH = 4

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.scale = 2
        self.calls = 0

    @property
    def half_scale(self):
        return self.scale / 2

    def twice(self, x):
        return self(self(x))


class Model(Base):
    def forward(self, x, shift=0):
        return self.linear(x) * self.scale + shift


@pytest.fixture
def pair():
    model = Model()
    return model, stoker.compile(model, "sim")


def test_attributes_and_methods_are_the_modules(pair, native_calls):
    model, fast = pair
    assert isinstance(fast, Model)
    assert set(dir(fast)) >= set(dir(model))
    assert fast.state_dict().keys() == model.state_dict().keys()
    assert inspect.signature(fast.forward) == inspect.signature(model.forward)
    assert repr(fast) == repr(model)
    for name in ("WIDTH", "scale", "half_scale", "twice"):
        assert inspect.getattr_static(fast, name) is inspect.getattr_static(model, name)

    fast.scale, model.added = 6, "new"
    assert (model.scale, fast.half_scale, fast.added) == (6, 3, "new")
    del fast.added
    assert not hasattr(model, "added")
    assert not hasattr(fast, "added")
    assert fast.eval() is fast
    assert not model.training

    torch.testing.assert_close(fast.twice(X), model.twice(X))
    torch.testing.assert_close(fast.forward(X, shift=1), model(X, shift=1))
    assert native_calls.count("call") == 3


def test_compiling_twice_is_harmless(pair, native_calls):
    model, fast = pair
    for again in (fast, model, torch.compile(model)):
        twice = stoker.compile(again, "sim")
        assert type(twice).__mro__[1] is Model
        torch.testing.assert_close(twice(X), model(X))
    assert native_calls.count("call") == 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_compiled_and_has_its_own_weights(pair, duplicate, native_calls):
    model, fast = pair
    other = duplicate(fast)
    other.linear.weight.zero_()
    torch.testing.assert_close(other(X), (model.linear.bias * 2).expand(2, 4))
    assert model.linear.weight.any()
    assert native_calls.count("call") == 1


def test_it_is_freed_with_its_graphs(native_calls):
    fast = stoker.compile(Model(), "sim")
    fast(X)
    weight = weakref.ref(fast.linear.weight)
    del fast
    for _ in range(3):
        gc.collect()
    assert weight() is None
    assert "unload" in native_calls


def test_another_instance_of_its_class_is_another_model(pair):
    other = type(pair[1])()
    other.scale = 0
    assert not other(X).any()
    assert pair[0].scale == 2


def test_it_works_inside_another_compiled_function(pair, front_end):
    model, fast = pair

    def outer(x):
        fast.scale = 3
        model.calls += 1
        scale = vars(fast)["scale"]
        x = fast.twice(x) * fast.half_scale + fast.calls + getattr(fast, "absent", fast.WIDTH)
        found = inspect.getattr_static(fast, "WIDTH"), "twice" in dir(fast), isinstance(fast, Base)
        return x * scale, found

    result = front_end(outer)(X)
    assert (model.scale, model.calls) == (3, 1)
    torch.testing.assert_close(result, ((model.twice(X) * 1.5 + 5) * 3, (4, True, True)))


def test_it_causes_no_graph_break(pair):
    model, fast = pair

    def outer(x):
        model.scale = 5
        return fast.twice(x) + fast.scale + fast.linear.bias

    result = torch.compile(outer, backend="eager", fullgraph=True)(X)
    torch.testing.assert_close(result, model.twice(X) + 5 + model.linear.bias)
