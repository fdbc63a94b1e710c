"""A convolution and a norm that was folded into it need no launch."""

import harness
import pytest
import torch
from compiler.folding.plans import Layers, check, plan_of, weight
from harness import noise
from torch import nn
from torch.nn import functional as F
from torchvision.ops import FrozenBatchNorm2d

FOLDED = {
    "bias": (lambda: (nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6)), (2, 4, 5, 5)),
    "no_bias_or_affine": (
        lambda: (nn.Conv2d(4, 6, 3, bias=False), nn.BatchNorm2d(6, affine=False)),
        (2, 4, 5, 5),
    ),
    "groups_to_one_pixel": (
        lambda: (nn.Conv2d(4, 6, 3, groups=2), nn.BatchNorm2d(6)),
        (1, 4, 3, 3),
    ),
    "one_dimension": (lambda: (nn.Conv1d(4, 4, 3, padding="same"), nn.BatchNorm1d(4)), (4, 4, 4)),
    "transposed_in_groups": (
        lambda: (nn.ConvTranspose3d(6, 6, 2, 2, groups=2), nn.BatchNorm3d(6)),
        (2, 6, 2, 2, 2),
    ),
    "written_by_hand": (lambda: (nn.Conv2d(4, 6, 3), FrozenBatchNorm2d(6)), (2, 4, 5, 5)),
}


def layers(function, **more):
    return Layers(function, conv=nn.Conv2d(4, 6, 3), norm=nn.BatchNorm2d(6), **more)


@pytest.mark.parametrize("name", FOLDED)
def test_folded(name, tmp_path):
    create, shape = FOLDED[name]
    assert check(nn.Sequential(*create()), tmp_path, noise(*shape)).counts == (0, 1)


@pytest.mark.parametrize(("dtype", "launches"), [(torch.float16, 1), (torch.bfloat16, 0)])
def test_half_types(dtype, launches, tmp_path):
    module = layers(lambda m, x: m.norm(m.conv(x))).to(dtype)
    assert check(module, tmp_path, noise(2, 4, 5, 5, dtype=dtype)).counts == (launches, 1)


@pytest.mark.parametrize(
    ("variance", "gamma", "filter_size", "input_size"),
    [(1e-5, 2, 2000, 1e-3), (1e4, 0.02, 0.01, 1e3)],
)
def test_no_scale_takes_a_filter_out_of_float16(tmp_path, variance, gamma, filter_size, input_size):
    conv, norm = nn.Conv2d(4, 4, 1, bias=False), nn.BatchNorm2d(4)
    conv.weight.data = noise(4, 4, 1, 1) * filter_size
    norm.running_var.fill_(variance)
    norm.weight.data.fill_(gamma)
    x = (noise(2, 4, 5, 5) * input_size).half()
    harness.check(nn.Sequential(conv, norm).half().eval(), tmp_path, x)


def test_dynamic_sizes(tmp_path):
    module = Layers(
        lambda m, x: m.norm(m.conv(x)), conv=nn.Conv2d(4, 6, 3, 2, 1), norm=nn.BatchNorm2d(6)
    )
    sizes = [dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)]
    plan = check(module, tmp_path, noise(2, 4, 9, 11), dynamic_shapes=sizes)
    assert plan.counts == (0, 1)
    plan.compiled.check(noise(3, 4, 6, 5))


def test_a_filter_under_autocast_is_rounded_once(tmp_path):
    def function(m, x):
        with torch.autocast(x.device.type, torch.bfloat16):
            return m.norm(m.conv(x))

    conv, norm = nn.Conv2d(16, 16, 1, bias=False), nn.BatchNorm2d(16, eps=0.5)
    conv.weight.data, norm.weight.data = noise(16, 16, 1, 1), noise(16)
    norm.running_var.fill_(0.5)
    x = torch.eye(16, dtype=torch.bfloat16).view(1, 16, 4, 4)
    result = plan_of(Layers(function, conv=conv, norm=norm), tmp_path, x).compiled.load()(x)
    expected = (conv.weight.view(16, 16) * norm.weight[:, None]).bfloat16()
    assert torch.equal(result.view(16, 16), expected)


def test_the_kernel_that_follows_adds_the_bias(tmp_path):
    plan = check(layers(lambda m, x: m.norm(m.conv(x)).relu_()), tmp_path, noise(2, 4, 5, 5))
    assert plan.counts == (1, 1)
    assert ["bias", ["marker", "none"], False] in plan.calls("library")[0][2]


def with_another_user(m, x):
    y = m.conv(x)
    return m.norm(y) + y


def written_through_a_view(m, x):
    y = m.conv(x)
    y[:, :2] += 1
    return m.norm(y)


NOT_FOLDED = {
    "another_user": with_another_user,
    "written_through_a_view": written_through_a_view,
    "activation_between": lambda m, x: m.norm(m.conv(x).relu()),
    "over_another_axis": lambda m, x: m.norm(m.conv(x).transpose(1, 3)),
    "scale_by_column": lambda m, x: m.conv(x) * m.norm.weight + m.norm.bias,
    "reciprocal": lambda m, x: m.norm.weight.view(6, 1, 1) / m.conv(x.abs()).sub(9) + 1,
    "unbatched": lambda m, x: m.norm(m.conv(x[0])),
}


@pytest.mark.parametrize("name", NOT_FOLDED)
def test_not_folded(name, tmp_path):
    module = layers(NOT_FOLDED[name])
    if name == "unbatched":
        module.norm = nn.BatchNorm1d(6)
    plan = check(module, tmp_path, noise(2, 4, 8, 8))
    assert reads_the_filter_itself(plan)


def reads_the_filter_itself(plan):
    (call,) = plan.calls("library")
    return next(value[0] for name, (_, value), _ in call[2] if name == "weight") < plan.parameters


def test_weights_that_are_inputs_are_read_live(tmp_path):
    def function(_, x, filter, mean, variance):
        return F.batch_norm(F.conv2d(x, filter), mean, variance)

    args = noise(2, 4, 5, 5), noise(6, 4, 3, 3), noise(6), noise(6).abs()
    plan = check(Layers(function), tmp_path, *args)
    assert plan.setup == []
    assert reads_the_filter_itself(plan)


def test_statistics_that_the_model_updates_are_state(tmp_path):
    def function(m, x):
        m.norm.running_var.add_(1)
        return m.norm(m.conv(x))

    module, x = layers(function), noise(2, 4, 5, 5)
    model = check(module, tmp_path, x).compiled.load()
    with torch.no_grad():
        for _ in range(2):
            torch.testing.assert_close(model(x), module(x))


@pytest.mark.parametrize("second", ["norm", "other"])
def test_a_shared_filter_is_kept_once(second, tmp_path):
    module = Layers(
        lambda m, x, y: (m.norm(m.conv(x)), getattr(m, second)(m.conv(y))),
        conv=nn.Conv1d(96, 96, 3),
        norm=nn.BatchNorm1d(96),
        other=nn.BatchNorm1d(96),
    )
    plan = check(module, tmp_path, noise(1, 96, 4), noise(1, 96, 5))
    assert plan.counts == (0 if second == "norm" else 2, 2)
    assert plan.resident_share < 1.05


def test_a_scale_alone_stays_out_of_a_float16_filter(tmp_path):
    module = Layers(
        lambda m, x: (F.conv1d(x, m.filter).float() * 1e6).half(), filter=weight(2, 2, 3)
    )
    check(module.half(), tmp_path, noise(1, 2, 8, dtype=torch.float16) * 1e-3)


def test_the_bundle_keeps_the_captured_graph_and_its_lines(tmp_path):
    def forward(m, x):
        y = F.conv2d(x, m.conv.weight)
        return F.batch_norm(y, m.norm.running_mean, m.norm.running_var)

    bundle = check(layers(forward), tmp_path, noise(2, 4, 5, 5)).compiled.bundle
    norm_line = forward.__code__.co_firstlineno + 2
    assert f"test_batch_norm.py:{norm_line}" in harness.run_stoker("inspect", bundle).stdout
    weights = bundle.with_suffix(".pt2")
    harness.run_stoker("verify", bundle, "--weights", weights, "--device", "sim")
