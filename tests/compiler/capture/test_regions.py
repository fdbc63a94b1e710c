"""Nodes that hold a graph of their own. torch.cond is tested with the fallback."""

import harness
import pytest
import torch
from torch._higher_order_ops import scan
from torch._higher_order_ops.map import map as map_rows
from torch.export import Dim
from torch.nn import functional as F

X = torch.randn(5, 3, 6, generator=torch.Generator().manual_seed(0))


def recur(x, weight):
    def cell(state, item):
        state = torch.tanh(state @ weight + item)
        return state, state.sum(-1)

    return scan(cell, torch.zeros_like(x[0]), x, reverse=True)


def test_scan_is_unrolled(tmp_path):
    weight = X[0].T @ X[1] / 4
    compiled = harness.compile_model(recur, tmp_path, [X, weight])
    assert compiled.report["fallback_ops"] == []
    state, sums = torch.zeros(3, 6), []
    for item in X.flip(0):
        state = torch.tanh(state @ weight + item)
        sums.insert(0, state.sum(-1))
    torch.testing.assert_close(compiled.load()(X, weight), (state, torch.stack(sums)))


def test_map_is_unrolled_with_its_other_sizes_dynamic(tmp_path):
    def function(x):
        return map_rows(lambda row, y: (row * y, row.softmax(0)), x.transpose(0, 1), x[:, 0] + 1)

    model = harness.compile_model(function, tmp_path, [X], dynamic_shapes=[{0: Dim.AUTO}]).load()
    for x in X, X[:2]:
        rows = x.transpose(0, 1)
        torch.testing.assert_close(model(x), (rows * (x[:, 0] + 1), rows.softmax(1)))


def test_the_body_of_map_may_write_its_item(tmp_path):
    def function(x):
        y = x + 1
        # PyTorch 2.13 allows the write only in the operator that `map` calls.
        (doubled,) = torch.ops.higher_order.map_impl(lambda row: (row.add_(1) * 2,), [y], ())
        return doubled, y

    got = harness.compile_model(function, tmp_path, [X]).load()(X)
    torch.testing.assert_close(got, ((X + 2) * 2, X + 2))


def count_to_three(x):
    start = torch.tensor(0), x
    return torch.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 2), start)[1]


def sines(x):
    return map_rows(lambda row: row.sin(), x)


@pytest.mark.parametrize(
    ("function", "x", "sizes", "message"),
    [
        (count_to_three, X, None, "ends on a condition. Write a `for` loop"),
        (sines, X, [{0: Dim.AUTO}], "its length must be fixed"),
        (sines, torch.zeros(7000), None, "more than 20,000 nodes"),
    ],
)
def test_other_loops_are_refused_with_their_line(function, x, sizes, message, tmp_path):
    with pytest.raises(harness.CompileError, match=rf"test_regions\.py:\d+.*{message}"):
        harness.compile_model(function, tmp_path, [x], dynamic_shapes=sizes)


def test_an_exported_autocast_region_casts_as_it_did(tmp_path):
    """An export made on a GPU has such a node, with no casts in it. The CPU's stands in."""

    def function(x, weight):
        with torch.autocast("cpu", torch.bfloat16):
            low = F.linear(x, weight)
            with torch.autocast("cpu", enabled=False):
                return low, low.float() @ weight

    got = harness.compile_model(function, tmp_path, [X, X[0]]).load()(X, X[0])
    low = F.linear(X.bfloat16(), X[0].bfloat16())
    torch.testing.assert_close(got, (low, low.float() @ X[0]))
