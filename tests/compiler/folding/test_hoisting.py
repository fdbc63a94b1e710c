"""What runs once, at load."""

import harness
import pytest
import torch
from compiler.folding.plans import Layers, check, plan_of, weight
from harness import noise
from models.checking import build
from torch import nn
from torch.nn import functional as F

from stoker_capture import Declaration

SIZE = 160  # a square of it is more than may be kept for free


def with_weights(function):
    return Layers(function, w=weight(SIZE, SIZE), a=weight(SIZE, 4), b=weight(4, SIZE))


def written_mask(m, x):
    mask = torch.zeros(SIZE)
    mask[:9] = m.a[:9, 0].exp()
    return F.linear(x, m.w, mask)


def autocast(m, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return F.linear(x.bfloat16(), m.w)


# Each with its launches and its library calls for one call.
HOISTED = {
    "weight_norm": (lambda m, x: F.linear(x, F.normalize(m.w) * m.a[:, :1]), (0, 1)),
    "low_rank_update": (lambda m, x: F.linear(x, m.w + m.a @ m.b), (0, 1)),
    "reduction": (lambda m, x: x * m.w.sum(0), (1, 0)),
    "fallback": (lambda m, x: x + torch.linalg.pinv(m.a)[0], (1, 0)),
    "written_mask": (written_mask, (0, 1)),
    "autocast": (autocast, (1, 1)),
}


@pytest.mark.parametrize("name", HOISTED)
def test_hoisted(name, tmp_path):
    function, counts = HOISTED[name]
    plan = check(with_weights(function), tmp_path, noise(2, SIZE))
    assert (plan.counts, plan.calls("fallback")) == (counts, [])
    assert plan.setup
    assert plan.resident_share <= 1


NOT_HOISTED = {
    "outer_product": lambda m, x: x @ (m.a @ m.b),
    "weight_that_is_still_read": lambda m, x: x @ m.w @ m.w.tanh(),
    "widening": lambda m, x: x.double() @ m.w.double(),
    "cheap_formula": lambda m, x: x * (torch.arange(SIZE) > 3),
}


@pytest.mark.parametrize("name", NOT_HOISTED)
def test_not_hoisted(name, tmp_path):
    module, x = with_weights(NOT_HOISTED[name]), noise(2, SIZE)
    assert plan_of(module, tmp_path, x).setup == []


def test_a_quantised_weight_stays_small(tmp_path):
    codes = nn.Buffer((noise(SIZE, SIZE) * 30).to(torch.int8))
    module = Layers(
        lambda m, x: F.linear(x, m.codes * m.scale.exp()), codes=codes, scale=weight(SIZE)
    )
    plan = check(module, tmp_path, noise(2, SIZE))
    assert (len(plan.setup), plan.counts, plan.resident_share) == (1, (1, 1), 1)


def test_each_call_draws_new_numbers(tmp_path):
    module, x = with_weights(lambda m, x: x + torch.rand_like(m.b.exp())), noise(SIZE)
    model = plan_of(module, tmp_path, x).compiled.load()
    assert not torch.equal(model(x), model(x))


def test_what_was_kept_is_never_written_or_handed_out(tmp_path):
    def function(m, x):
        table = m.a.exp()
        table[0] += x
        return table.sum(0), m.b.softmax(1), m.b @ m.a

    module, x = with_weights(function), noise(4)
    model = check(module, tmp_path, x).compiled.load()
    for _ in range(2):
        results = model(x)
        harness.assert_matches(module, (x,), {}, (results, ((x,), {})))
        for result in results:
            result.zero_()


def test_dynamic_sizes_and_branches_come_after_the_setup(tmp_path):
    def function(m, x):
        scale = m.b.exp().sum(0)
        x = x + m.w.tanh()[: x.shape[0]] * x.shape[0]
        return torch.cond(x.sum() > 0, lambda x: x * scale.sqrt(), lambda x: x - scale, (x,))

    sizes = [{0: torch.export.Dim("rows", max=100)}]
    plan = check(with_weights(function), tmp_path, noise(3, SIZE) + 1, dynamic_shapes=sizes)
    assert len(plan.setup) == 2
    plan.compiled.check(noise(7, SIZE) - 1)


def test_a_weight_that_another_variant_writes_is_state(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(4))

        def forward(self, x):
            if x.shape[0] == 1:
                self.total.add_(x[0])
            return x * self.total.exp()

    module = Model()
    model = build(module, Declaration.parse({"x": "f32[n, 4]"}, {"n": "1..8"}), tmp_path).load()
    for rows in 3, 1, 3:
        torch.testing.assert_close(model(noise(rows, 4)), module(noise(rows, 4)))
