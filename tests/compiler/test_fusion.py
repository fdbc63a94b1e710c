"""What is fused follows from the loops' shapes alone, so these are all written out by hand."""

import json

import harness
import pytest
import torch
from torch.export import Dim
from torch.nn import functional as F


def rms_norm(x, y):
    wide = (x + y).float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * y[0, 0]


def rotary(x, y):
    return x * y.cos() + torch.cat([-x[..., 32:], x[..., :32]], -1) * y.sin()


def masked_softmax(x, y):
    return (x * 0.125).masked_fill(y[:, :1] > 2, -1e4).softmax(-1)


def norm_over_a_middle_axis(x, y):
    centered = x - x.mean(1, keepdim=True)
    return centered / (centered.pow(2).mean(1, keepdim=True) + 1e-6).sqrt() + y


def residual_and_its_norm(x, y):
    stream = x + y
    return stream, F.layer_norm(stream, [64])


ONE_KERNEL = {
    "rms_norm": rms_norm,
    "rotary": rotary,
    "masked_softmax": masked_softmax,
    "norm_over_a_middle_axis": norm_over_a_middle_axis,
    "residual_and_its_norm": residual_and_its_norm,
    "bias_and_gelu": lambda x, y: F.gelu(x + y[0, 0]),
    "group_norm_and_silu": lambda x, y: F.silu(F.group_norm(x + y, 3)),
    "views": lambda x, y: x.transpose(1, 2).reshape(-1, 6)[:, ::2] + y[0, :3, 0],
    "gather_and_sum": lambda x, y: x[:, (y[0, :, 0] > 0).long()].sum(-1),
    "two_norms_added": lambda x, y: x.softmax(-1) + F.normalize(y, dim=-1),
    "siblings": lambda x, y: (x.amax(-1), (x * y).sum(-1), x.exp()),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel(tmp_path, name):
    generator = torch.Generator().manual_seed(0)
    x, y = (torch.randn(3, 6, 64, generator=generator) for _ in range(2))
    batch = {0: Dim("batch", max=64)}
    compiled = harness.compile_model(ONE_KERNEL[name], tmp_path, (x, y), dynamic_shapes=[batch] * 2)
    assert (compiled.report["launches"], compiled.report["fallback_ops"]) == (1, [])
    compiled.check(x, y)


CONCATENATIONS = {
    "two norms": (lambda x, y: torch.cat([F.layer_norm(x, [64]), y.softmax(-1)], -1), 2),
    "a norm and the rest": (lambda x, y: torch.cat([x[:, :1], y * 2, x.softmax(-1)], 1), 2),
    "pooled both ways": (lambda x, y: torch.cat([x.amax(1), x.mean(1)], 1), 1),
    "stacked": (lambda x, y: torch.stack([x.sum(-1), y.sum(-1)]).relu(), 2),
    "read again": (lambda x, y: torch.cat([x.softmax(-1), y.softmax(-1)], 1) @ x[0].T, 2),
}


@pytest.mark.parametrize("name", CONCATENATIONS)
def test_a_concatenation_is_written_by_the_kernels_of_its_parts(tmp_path, name):
    function, launches = CONCATENATIONS[name]
    x, y = torch.randn(2, 3, 6, 64, generator=torch.Generator().manual_seed(0))
    inputs = x.clone(), y.clone()
    batch = {0: Dim("batch", max=64)}
    compiled = harness.compile_model(function, tmp_path, inputs, dynamic_shapes=[batch] * 2)
    assert compiled.report["launches"] == launches
    compiled.check(*inputs)


@pytest.mark.parametrize(("rows", "launches"), [(64, 1), (2048, 2)])
def test_a_scattered_store_is_fused_only_while_a_launch_costs_more(tmp_path, rows, launches):
    def function(x):
        weights = x.softmax(1)
        return weights, weights.T.contiguous()

    assert harness.check(function, tmp_path, torch.randn(rows, 512))["launches"] == launches


def test_a_rotary_embedding_reads_each_element_once(tmp_path):
    def function(x, cos, sin):
        return x * cos + torch.cat([-x[..., 32:], x[..., :32]], -1) * sin

    inputs = torch.randn(5, 3, 64), torch.randn(5, 1, 64), torch.randn(5, 1, 64)
    compiled = harness.compile_model(function, tmp_path, inputs)
    compiled.check(*inputs)
    (kernel,) = json.loads(harness.run_stoker("inspect", compiled.bundle, "--json").stdout)[
        "kernels"
    ]
    assert kernel["bytes_moved"] == kernel["least_bytes"] == 4 * 5 * (3 + 1 + 1 + 3) * 64


def test_siblings_over_slices_of_one_input_share_a_kernel(tmp_path):
    def function(x, y):
        return [part * y for part in x.chunk(2, -1)]

    report = harness.check(function, tmp_path, torch.randn(3, 6, 128), torch.randn(6, 64))
    assert report["launches"] == 1


def test_views_around_library_calls_cost_nothing(tmp_path):
    def attention(x, weight):
        q, k, v = F.linear(x, weight).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2) @ weight[:8]

    report = harness.check(attention, tmp_path, torch.randn(2, 5, 8), torch.randn(24, 8) / 4)
    assert (report["launches"], report["library_calls"]) == (0, 3)


@pytest.mark.parametrize(
    ("view", "copies"),
    [(lambda x: x[..., 4:], 0), (lambda x: x[..., 1:9], 1), (lambda x: x.mT, 1)],
    ids=["aligned", "misaligned", "transposed"],
)
def test_attention_gets_the_aligned_rows_that_a_gpu_needs(tmp_path, view, copies):
    def attention(x):
        q = view(x).contiguous()
        return F.scaled_dot_product_attention(q, q, q) @ x[0, 0, 0, :8]

    assert harness.check(attention, tmp_path, torch.randn(2, 2, 8, 12))["launches"] == copies


@pytest.mark.parametrize("mask_shape", [(2, 1, 1, 5), (5, 5), (2, 1, 5, 1)])
def test_a_bool_mask_is_converted_once_for_all_layers(tmp_path, mask_shape):
    def layers(x, mask):
        for _ in range(3):
            x = F.scaled_dot_product_attention(x, x, x, mask.expand(2, 2, 5, 5))
        return x @ x[0, 0].T

    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, 2, 5, 8, generator=generator)
    mask = torch.rand(mask_shape, generator=generator) > 0.4
    assert harness.check(layers, tmp_path, x, mask)["launches"] == 1


def test_a_value_that_another_thread_holds_is_not_fused(tmp_path):
    def function(x):
        weights = x.softmax(1)
        return weights + weights.T

    assert harness.check(function, tmp_path, torch.randn(8, 8))["launches"] == 2


def test_long_and_wide_graphs_stay_within_a_kernels_limits(tmp_path):
    def function(*parts):
        x = torch.cat(parts)
        for _ in range(40):
            x = (x.roll(1) + x.flip(0)).remainder(7)
        return x

    harness.check(function, tmp_path, *torch.arange(600.0).view(600, 1).clone().unbind())


@pytest.mark.parametrize("along", [0, 1])
def test_each_length_gets_the_vector_kernel_or_the_general_one(tmp_path, along):
    def function(x):
        return (x * 2).softmax(along), x + x[0]

    sizes = [{0: Dim("rows", max=80), 1: Dim("length", max=700)}]
    compiled = harness.compile_model(function, tmp_path, [torch.ones(3, 5)], dynamic_shapes=sizes)
    assert "size(1) % 4 == 0" in harness.run_stoker("inspect", compiled.bundle).stdout
    for shape in (1, 1), (2, 4), (3, 127), (80, 128), (5, 699), (2, 700):
        results = compiled.check(torch.randn(shape, generator=torch.Generator().manual_seed(0)))
        assert all(result.is_contiguous() for result in results)


def test_a_kernel_whose_guard_fails_does_no_harm(tmp_path):
    def function(x):
        pairs = x.unflatten(0, (-1, 2))  # export writes that 2 as n // (n // 2)
        pairs[..., ::2].add_(1)
        return pairs.abs()

    x = torch.ones(2, 4, 6)
    sizes = [dict.fromkeys(range(3), Dim.AUTO)]
    harness.compile_model(function, tmp_path, [x], dynamic_shapes=sizes).check(x)
