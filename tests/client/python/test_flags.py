"""The rule's `flags`: a variant for each value of an attribute or an argument."""

import re
from typing import NamedTuple

import pytest
import torch
from harness import compile_archives
from torch import nn

import stoker
from stoker_capture import CaptureError, Declaration, capture

X = torch.arange(6.0).reshape(2, 3)


class Head(nn.Module):
    reduction = "sum"

    def forward(self, x):
        return x if self.reduction is None else getattr(x, self.reduction)(1)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = Head()
        self.negate = True

    def forward(self, x, pair=False):
        y = self.head(-x if self.negate else x)
        return (y, y * 2) if pair else y


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    flags = {
        "head.reduction": ["None", "'amax'", "'sum'"],
        "negate": ["False", "True"],
        "pair": ["False", "True"],
    }
    module = Model()
    archives = capture(module, Declaration.parse({"x": "f32[n, 3]"}, {"n": "2..8"}, flags), folder)
    assert (module.negate, module.head.reduction) == (True, "sum")
    compile_archives([folder], folder / "m.stk", "--hot-shape", "n=2")
    assert len(archives) == 12
    return folder / "m.stk"


def test_flags_start_as_the_modules_and_switch_the_result(bundle):
    model, eager = stoker.load(bundle, device="sim"), Model()
    assert (model.negate, model.head.reduction) == (True, "sum")
    assert {"negate", "head"} <= set(dir(model))
    torch.testing.assert_close(model(X), eager(X))
    for negate, reduction in [(False, "sum"), (False, None), (True, "amax")]:
        for each in (model, eager):
            each.negate, each.head.reduction = negate, reduction
        for x, pair in [(X, False), (X, True), (X.repeat(2, 1), True)]:
            torch.testing.assert_close(model(x, pair), eager(x, pair))
    assert stoker.load(bundle, device="sim").head.reduction == "sum"


def test_what_was_not_built_is_refused(bundle):
    model = stoker.load(bundle, device="sim")
    with pytest.raises(stoker.GuardError, match=r'reduction is "mean", but .* "sum" or None or'):
        model.head.reduction = "mean"
    with pytest.raises(stoker.GuardError, match="training is no flag of this model"):
        model.training = True
    with pytest.raises(stoker.GuardError, match="pair is 2"):
        model(X, 2)
    model.negate = False
    with pytest.raises(stoker.GuardError, match="x has 9 in dimension 0"):
        model(torch.ones(9, 3), True)


class Best(NamedTuple):
    top: tuple
    total: torch.Tensor


class Ranks(nn.Module):
    def forward(self, x, with_total):
        return Best(x.max(1), x.sum()) if with_total else x.max(1)


def test_results_that_are_named_tuples_keep_their_fields(tmp_path):
    declaration = Declaration.parse({"x": "f32[2, 3]"}, {}, {"with_total": ["False", "True"]})
    compile_archives(capture(Ranks(), declaration, tmp_path), tmp_path / "m.stk")
    model = stoker.load(tmp_path / "m.stk", device="sim")
    assert type(model(X, False)) is torch.return_types.max
    best = model(X, True)
    assert (type(best).__name__, best.top.indices.tolist(), best.total) == ("Best", [2, 2], 15)
    with pytest.raises(stoker.GuardError, match='"with_total" is missing'):
        model(X)


class Caches(nn.Module):
    def __init__(self):
        super().__init__()
        self.side = "left"
        self.left, self.right = torch.zeros(3), torch.zeros(3)

    def forward(self, x):
        return getattr(self, self.side).add_(x) * 1


def test_each_value_keeps_its_own_state(tmp_path):
    declaration = Declaration.parse({"x": "f32[3]"}, {}, {"side": ["'left'", "'right'"]})
    compile_archives(capture(Caches(), declaration, tmp_path), tmp_path / "m.stk")
    model, eager = stoker.load(tmp_path / "m.stk", device="sim"), Caches()
    for side in ("left", "right", "left"):
        model.side = eager.side = side
        assert torch.equal(model(X[1]), eager(X[1]))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"negated": ["True"]}, '"negated", which is neither an attribute of Model nor a param'),
        ({"negate": ["yes"]}, "flags[\"negate\"] is ['yes']. Write Python values"),
        ({"negate": []}, 'flags["negate"] is empty'),
        ({"x": ["1"]}, "x is in both inputs and flags"),
        ({"negate": list(map(str, range(65)))}, "65 combinations of values, and the limit is 64"),
        ({"head.reduction": ["'sum'", "'all_of'"]}, "With head.reduction=all_of: "),
    ],
)
def test_a_mistake_is_named(flags, message, tmp_path):
    with pytest.raises(CaptureError, match=re.escape(message)):
        capture(Model(), Declaration.parse({"x": "f32[2, 3]"}, {}, flags), tmp_path)
