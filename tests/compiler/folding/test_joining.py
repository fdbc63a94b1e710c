"""Products of one input and several weights."""

import pytest
import torch
from compiler.folding.plans import Layers, check, weight
from harness import noise
from torch import nn
from torch.nn import functional as F


def attention(m, x):
    q, k, v = (layer(x).unflatten(-1, (-1, 8)).transpose(1, 2) for layer in (m.q, m.k, m.v))
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True).transpose(1, 2).flatten(2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_reads_slices_of_one_product(dtype, tmp_path):
    module = Layers(
        attention, q=nn.Linear(12, 32), k=nn.Linear(12, 16, bias=False), v=nn.Linear(12, 16)
    )
    sizes = [dict.fromkeys((0, 1), torch.export.Dim.AUTO)]
    plan = check(module.to(dtype), tmp_path, noise(2, 5, 12, dtype=dtype), dynamic_shapes=sizes)
    assert plan.counts == (0, 2)
    plan.compiled.check(noise(3, 2, 12, dtype=dtype))


def written_in_place(m, x):
    gate, up = m.gate(x), m.up(x)
    gate[0] += 1
    return F.silu(gate, inplace=True) * up


def under_autocast(m, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return m.gate(x) * m.up(x)


def input_written_between(m, x):
    gate = m.gate(x)
    x[0] += 1
    return gate * m.up(x)


def rows(x):
    return x.view(-1, 8)


# Each with the number of products that are left.
CASES = {
    "gate_and_up": (lambda m, x: F.silu(m.gate(x)) * m.up(x), 1),
    "vector": (lambda m, x: m.gate(x[0, 0]) * m.up(x[0, 0]), 1),
    "viewed_as_contiguous": (lambda m, x: m.gate(x).view(-1) * m.up(x).view(-1), 1),
    "written_in_place": (written_in_place, 1),
    "autocast": (under_autocast, 1),
    "matmul_and_linear": (lambda m, x: (x @ m.matrix) * m.up(x) * (x @ m.gate.weight.T), 1),
    "addmm_and_mm": (
        lambda m, x: m.up.bias.addmm(rows(x), m.matrix) * rows(x).mm(m.up.weight),
        1,
    ),
    "scaled_addmm": (
        lambda m, x: m.up.bias.addmm(rows(x), m.matrix, beta=2) * m.up(rows(x)),
        2,
    ),
    "bias_by_row": (lambda m, x: m.matrix.addmm(rows(x), m.gate.weight) * m.up(rows(x)), 2),
    "weight_on_the_left": (lambda m, x: (m.matrix @ rows(x)) * m.up(rows(x)), 2),
    "bias_from_the_input": (lambda m, x: F.linear(x, m.matrix, x[0, 0]) * m.up(x), 2),
    "weight_from_the_input": (lambda m, x: F.linear(x, rows(x)) * m.up(x), 2),
    "state": (lambda m, x: F.linear(x, m.matrix.add_(1)) * m.up(x), 2),
    "input_written_between": (input_written_between, 2),
    "returned": (lambda m, x: (m.gate(x), m.up(x)), 2),
    "misaligned": (lambda m, x: F.linear(x, m.matrix[:1]) * m.up(x), 2),
}


@pytest.mark.parametrize("name", CASES)
def test_products_left(name, tmp_path):
    function, products = CASES[name]
    matrix = nn.Buffer(torch.zeros(8, 8))
    module = Layers(function, gate=nn.Linear(8, 8), up=nn.Linear(8, 8), matrix=matrix)
    assert check(module, tmp_path, noise(2, 4, 8)).counts[1] == products


def gated(m, x):
    return F.linear(x, m.a) * F.linear(x, m.b)


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (lambda m, x: gated(m, gated(m, x)), 2),
        (lambda m, x: gated(m, x) + m.a[x.argmax(-1)], 2),
        (lambda m, x: F.linear(gated(m, x), m.b), 3),
    ],
    ids=["layer_run_twice", "tied_to_an_embedding", "tied_to_another_product"],
)
def test_no_weight_is_kept_twice(function, products, tmp_path):
    plan = check(Layers(function, a=weight(160, 160), b=weight(160, 160)), tmp_path, noise(2, 160))
    assert (plan.counts[1], plan.resident_share) == (products, 1)


def test_at_most_eight_are_joined(tmp_path):
    heads = nn.ModuleList(nn.Linear(4, 4) for _ in range(11))
    module = Layers(lambda m, x: sum(head(x).tanh() for head in m.heads), heads=heads)
    assert check(module, tmp_path, noise(2, 4)).counts[1] == 2
