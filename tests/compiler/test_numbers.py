"""Values and sizes at which compilers have gone wrong."""

from math import inf, nan

import harness
import pytest
import torch
from harness import noise
from torch.export import Dim
from torch.nn import functional as F

import stoker


def fused(function, folder, *args, dynamic_shapes=None):
    compiled = harness.compile_model(function, folder, args, dynamic_shapes=dynamic_shapes)
    assert compiled.report["fallback_ops"] == []
    return compiled


@pytest.mark.parametrize("dynamic", [False, True])
def test_offsets_pass_two_to_the_31(tmp_path, dynamic):
    def last_rows(x, index):
        return x[-1] + 1, x[index], x[-2:].sum(1)

    # Untouched pages of `empty` cost no memory, and a meta tensor keeps it out of the archive.
    x = torch.empty(524289, 4096, dtype=torch.int8)
    x[0], x[-2], x[-1] = 9, 5, torch.arange(4096) % 100
    index = torch.tensor([524288, 0])
    example = x.to("meta"), index.to("meta")
    sizes = [{0: Dim("rows", min=3)}, None] if dynamic else None
    model = fused(last_rows, tmp_path, *example, dynamic_shapes=sizes).load()
    torch.testing.assert_close(model(x, index), last_rows(x, index))
    if dynamic:
        torch.testing.assert_close(model(x[-5:], index % 5), last_rows(x[-5:], index % 5))


def test_nan_propagates_from_either_side(tmp_path):
    def function(x, y):
        extrema = torch.maximum(x, y), torch.minimum(x, y), x.amax(1), x.amin(1)
        return *extrema, x.clamp(0, 2), y.clamp(x), x.relu(), x.argmax(1), x.argmin(1)

    x = torch.tensor([[nan, 1], [1, nan]])
    result = fused(function, tmp_path, x, x.flip(1)).check(x, x.flip(1))
    assert result[0].isnan().all()
    assert result[-2].tolist() == [0, 1]


@pytest.mark.parametrize("count", [512, 513, 70_000])
def test_half_sums_accumulate_in_float32(tmp_path, count):
    ones = torch.ones(count, dtype=torch.bfloat16)
    assert fused(torch.sum, tmp_path, ones).check(ones) == torch.tensor(count).bfloat16()


@pytest.mark.parametrize("dtype", [torch.int64, torch.int8, torch.float32])
def test_division_rounds_down(tmp_path, dtype):
    a, b = torch.tensor([-7, 7], dtype=dtype), torch.tensor([2, -2], dtype=dtype)
    quotient, remainder = fused(lambda a, b: (a // b, a % b), tmp_path, a, b).check(a, b)
    assert (quotient.tolist(), remainder.tolist()) == ([-4, -4], [1, -1])


def test_integer_division_by_zero_is_reported(tmp_path):
    a = torch.tensor([4, 5])
    model = fused(lambda a, b: F.pad(a // b, (1, 1)), tmp_path, a, a + 1).load()
    assert model(a, a).tolist() == [0, 1, 1, 0]
    model.check()
    model(a, torch.tensor([1, 0]))
    with pytest.raises(stoker.Error, match="by zero"):
        model.check()


def everything(x):
    return x + 1, x.sum(), x.sum(0), x.mean(-1), x.softmax(0), x.prod(-1), x.any(0), x.flatten()


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), ()])
def test_empty_tensors_and_scalars(tmp_path, shape):
    x = torch.full(shape, 2.0)
    harness.check(everything, tmp_path, x)


def test_a_dynamic_size_may_be_zero(tmp_path):
    # The simulator, like the driver, refuses a launch with no blocks.
    sizes = [{0: Dim("rows", min=0, max=9), 1: Dim("columns", min=0, max=9)}]
    compiled = fused(everything, tmp_path, noise(4, 3), dynamic_shapes=sizes)
    for shape in (0, 3), (3, 0), (0, 0), (1, 1), (9, 8):
        compiled.check(noise(*shape))


def test_no_grid_axis_overflows(tmp_path):
    def function(x):
        return x.softmax(-1), x.sum(1), x.transpose(1, 2).contiguous()

    x = noise(65_537, 2, 2)
    fused(function, tmp_path, x).check(x)


def test_a_row_that_is_all_masked(tmp_path):
    def function(scores, q):
        return scores.softmax(-1), F.scaled_dot_product_attention(q, q, q, attn_mask=scores)

    scores, q = torch.tensor([[-inf, -inf], [0, -inf]]), noise(1, 1, 2, 8)
    weights, attended = fused(function, tmp_path, scores, q).check(scores, q)
    assert weights[0].isnan().all()
    assert (attended[0, 0, 0] == 0).all()


@pytest.mark.parametrize("index", [10, -1, 2**40])
def test_an_embedding_index_out_of_range_is_reported(tmp_path, index):
    def embed(table, ids):
        return F.embedding(ids, table)

    # A stray read would be another error, the simulator's.
    model = fused(embed, tmp_path, noise(10, 4), torch.tensor([0, 9])).load()
    model(noise(10, 4), torch.tensor([3, index]))
    with pytest.raises(stoker.Error, match=r"(?s)(?=.*out of range)(?=.*test_numbers\.py:\d+)"):
        model.check()


@pytest.mark.parametrize("shape", [(3, 1000), (2, 20_000), (2, 300_001)])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_reductions_are_as_accurate_as_eagers(tmp_path, shape, offset):
    def function(x, columns):
        rows = x.sum(1), x.mean(1), x.var(1), x.norm(dim=1), x.logsumexp(1), x.softmax(1)
        return *rows, F.layer_norm(x, x.shape[1:]), columns.sum(0), columns.std(0)

    x = noise(*shape) + offset
    fused(function, tmp_path, x, x.T.contiguous()).check(x, x.T.contiguous())


def test_infinities_survive_a_compensated_sum(tmp_path):
    x = torch.ones(3, 9000)
    x[0, 5], x[1, 5], x[1, 7000] = inf, inf, -inf
    total = fused(lambda x: x.sum(1), tmp_path, x).check(x)
    torch.testing.assert_close(total, torch.tensor([inf, nan, 9000]), equal_nan=True)


def test_a_half_value_is_rounded_before_it_is_compared_or_cast(tmp_path):
    def function(x):
        return x + 1 > x, (x + 1).long(), x.float().add(1).bfloat16().float()

    x = torch.tensor([256.0, 2.0], dtype=torch.bfloat16)
    greater, integer, rounded = fused(function, tmp_path, x).check(x)
    assert greater.tolist() == [False, True]
    assert integer.tolist() == rounded.tolist() == [256, 3]


def test_gelu_is_within_rounding_of_the_exact_value(tmp_path):
    far = torch.logspace(1, 38, 1000)
    x = torch.cat([torch.linspace(-10, 10, 200_001), far, -far, torch.logspace(-38, 0, 999)])
    result = fused(F.gelu, tmp_path, x).check(x)
    torch.testing.assert_close(result.double(), F.gelu(x.double()), rtol=2e-7, atol=6e-8)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_gelu_is_zero_far_below_zero_as_in_eager(tmp_path, dtype):
    x = torch.linspace(-30, -9, 64, dtype=dtype)
    assert (fused(F.gelu, tmp_path, x).check(x) == 0).all()
