import pytest
import torch
from models.checking import build
from torch import nn

from stoker_capture import CaptureError, Declaration, capture

VECTOR = Declaration.parse({"x": "f32[3]"}, {})


class Model(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.ready = step, False
        self.register_buffer("a", torch.zeros(3))
        self.register_buffer("b", torch.full((3,), 7.0))
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("lazy", None)

    def forward(self, x):
        return self.step(self, x)


def returns_the_old_value(self, x):
    old, self.a = self.a, self.a + x
    return old, old[1:], self.a


def delays_its_input(self, x):
    y = x + 10 * self.a + 100 * self.b
    self.a, self.b = x, self.a
    return y


def swaps(self, x):
    self.a, self.b = self.b, self.a
    return x + self.a


def adds_to_data(self, x):
    self.a.data += x
    return self.a + 1


def rebuilds_a_table(self, x):
    if len(self.b) < 5:
        self.b = torch.arange(5.0)
    self.a = self.a.to(x.device)
    return x + self.b[2:] + self.a


@pytest.mark.parametrize(
    ("step", "nested"),
    [
        (returns_the_old_value, False),
        (returns_the_old_value, True),
        (delays_its_input, False),
        (swaps, False),
        (adds_to_data, False),
        (rebuilds_a_table, True),
    ],
)
def test_an_assigned_buffer_matches_eager_on_every_call(step, nested, tmp_path):
    module = Model(step)
    if nested:
        inner, module = module, Model(lambda self, x: self.inner(x))
        module.inner = inner
    model = build(module, VECTOR, tmp_path).load()
    for x in torch.arange(9.0).view(3, 3):
        torch.testing.assert_close(model(x), module(x))


def changes_the_dtype(self, x):
    self.count = self.count + x.mean()
    return x + self.count


def grows(self, x):
    self.a = torch.cat([self.a, x])
    return x + self.a.sum()


def sets_data(self, x):
    self.a.data = self.a + x
    return self.a + 1


def shares_what_it_writes(self, x):
    self.b = self.a.add_(x)
    return self.b + 1


def starts_from_none(self, x):
    self.lazy = x if self.lazy is None else self.lazy + x
    return x + 1


def assigns_once(self, x):
    self.b, self.ready = self.b if self.ready else self.b * 2, True
    return x + self.b


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (changes_the_dtype, "dtype or shape of self.count"),
        (grows, "dtype or shape of self.a"),
        (sets_data, r"assigns to a tensor's \.data"),
        (shares_what_it_writes, "self.b and self.a share memory"),
        (starts_from_none, "reads self.lazy"),
        (assigns_once, "the second call does something else"),
    ],
)
def test_an_assignment_that_no_write_equals_is_refused(step, message, tmp_path):
    line = step.__code__.co_firstlineno + 1
    with pytest.raises(CaptureError, match=f"test_assignments.py:{line}: .*{message}"):
        capture(Model(step), VECTOR, tmp_path)
