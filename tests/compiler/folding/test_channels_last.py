"""Between two convolutions, the layout costs no launch."""

import pytest
import torch
from compiler.folding.plans import Layers, check
from harness import noise
from torch import nn
from torch.nn import functional as F


def channel_norm(x):
    centered = x - x.mean(1, keepdim=True)
    return centered / (centered.pow(2).mean(1, keepdim=True) + 1e-6).sqrt()


def written_in_part(x):
    x[:, :2] *= 2
    return x


def between(function):
    return Layers(
        lambda m, x: m.second(function(m.first(x))).relu(),
        first=nn.Conv2d(3, 8, 3, padding=1),
        second=nn.Conv2d(8, 4, 3, padding=1),
    )


# Each with its launches.
BETWEEN = {
    "nothing": (lambda x: x, 0),
    "max_pool": (lambda x: F.max_pool2d(x.relu(), 3, 2, 1), 1),
    "upsample": (lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"), 1),
    "pad_and_concatenate": (lambda x: F.pad(torch.cat([x[:, 4:], x[:, :4].tanh()], 1), [1] * 4), 1),
    "shuffle": (lambda x: F.channel_shuffle(x, 2), 1),
    "layer_norm": (lambda x: F.layer_norm(x.permute(0, 2, 3, 1), [8]).permute(0, 3, 1, 2), 1),
    "norm_by_hand": (channel_norm, 1),
    "instance_norm": (F.instance_norm, 1),
    "group_norm": (lambda x: F.silu(F.group_norm(x, 2)), 2),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_launches_between_convolutions(name, tmp_path):
    function, launches = BETWEEN[name]
    x = noise(2, 3, 6, 5)
    plan = check(between(function), tmp_path, x)
    # One more turns the input, and one ends with the output.
    assert plan.counts == (launches + 2, 2)
    for call in plan.calls("library"):
        assert plan.strides_of(call, "input")[1] == plan.strides_of(call, "weight")[1] == 1


@pytest.mark.parametrize("function", [written_in_part, lambda x: torch.linalg.cross(x, x.flip(0))])
def test_scatters_and_fallbacks_get_their_own_layout(function, tmp_path):
    check(between(function), tmp_path, noise(2, 3, 6, 3))


@pytest.mark.parametrize("function", [lambda x: x * x.mean((2, 3), True), F.instance_norm])
def test_a_sum_over_many_pixels_is_spread_over_many_blocks(function, tmp_path):
    plan = check(between(function), tmp_path, noise(1, 3, 50, 45))
    for choices, _, bytes_moved, *_ in (step for tag, step in plan.steps if tag == "launch"):
        blocks = choices[-1][2]
        assert blocks > 1 or bytes_moved < 4096


def test_a_residual_stream_is_stored_once_at_any_size(tmp_path):
    def function(m, x):
        x = m.stem(x).relu()
        for block in m.blocks:
            x = (x + block(x)).relu()
        return x.mean((2, 3))

    blocks = nn.ModuleList(nn.Conv2d(8, 8, 3, padding=1, groups=g) for g in (1, 8, 2))
    module = Layers(function, stem=nn.Conv2d(1, 8, 1), blocks=blocks)
    sizes = [{n: torch.export.Dim(f"size{n}", max=16) for n in (0, 2, 3)}]
    plan = check(module, tmp_path, noise(2, 1, 6, 5), dynamic_shapes=sizes)
    assert plan.counts == (4, 4)
    plan.compiled.check(noise(1, 1, 1, 7))


def test_outputs_have_the_layout_of_eager(tmp_path):
    def function(m, x):
        y = m.first(x)
        z = m.second(y)
        return y, z, z[:, 1:], z.flatten(1), F.avg_pool3d(z, 2)

    module = Layers(
        function, first=nn.Conv3d(2, 4, 2, bias=False), second=nn.ConvTranspose3d(4, 6, 2, groups=2)
    )
    x = noise(2, 2, 3, 4, 5)
    plan = check(module, tmp_path, x)
    assert [plan.strides_of(call, "input")[1] for call in plan.calls("library")] == [1, 1]
    for got, expected in zip(plan.compiled.load()(x), module(x), strict=True):
        assert got.is_contiguous() or got.stride() == expected.stride()


def test_filters_that_are_inputs_are_not_turned_on_each_call(tmp_path):
    module = Layers(lambda _, x, a, b: F.conv2d(F.conv2d(x, a), b))
    args = noise(2, 3, 6, 6), noise(4, 3, 2, 2), noise(5, 4, 2, 2)
    assert check(module, tmp_path, *args).counts == (0, 2)
