"""A bundle runs every call that its graph is valid for, and refuses the rest by name."""

import json

import harness
import pytest
import torch
from harness import noise
from torch.export import Dim
from torch.nn import functional as F

import stoker
from stoker_capture import Declaration, capture


class Images(torch.nn.Module):
    def forward(self, x):
        return x * 2 if x.shape[0] == 1 else (x + 100).mean((2, 3))


def declared(module, folder, inputs, dims, *flags):
    archives = capture(module, Declaration.parse(inputs, dims), folder, "//models:images")
    bundle = folder / "images.stk"
    return harness.Compiled(module, bundle, harness.compile_archives(archives, bundle, *flags))


def images_at(folder, *flags):
    return declared(Images(), folder, {"x": "f32[batch, 3, 4, 4]"}, {"batch": "1..64"}, *flags)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return images_at(tmp_path_factory.mktemp("images"))


@pytest.mark.parametrize("batch", [1, 2, 64])
def test_a_declared_range_is_right_throughout(images, batch):
    images.check(noise(batch, 3, 4, 4))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (noise(0, 3, 4, 4), "x has 0 in dimension 0 (batch), but this model was built for 1..64."),
        (noise(65, 3, 4, 4), '1..64.\nWiden dims["batch"] in //models:images and rebuild.'),
        (noise(2, 4, 4, 4), "x has 4 in dimension 1, but this model was built for 3."),
        (noise(2, 3, 4), "x is float32[2, 3, 4], but this model was built for float32[batch, 3"),
        (noise(2, 3, 4, 4).double(), "x is float64[2, 3, 4, 4], but"),
    ],
)
def test_other_inputs_are_refused(images, x, message):
    with pytest.raises(stoker.GuardError) as refusal:
        images.load()(x=x)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "x",
    [
        noise(97)[1:].view(2, 3, 4, 4),
        noise(2, 3, 4, 4).contiguous(memory_format=torch.channels_last),
        noise(2, 3, 4, 4).transpose(2, 3),
        noise(1, 3, 1, 4).expand(2, 3, 4, 4),
    ],
    ids=["misaligned", "channels_last", "transposed", "expanded"],
)
def test_any_layout_is_taken(images, x):
    images.check(x)


def test_hot_shapes_add_variants_and_change_no_answer(tmp_path):
    compiled = images_at(tmp_path, "--hot-shape", "batch=8", "--hot-shape", "batch = 1")
    variants = json.loads(harness.run_stoker("inspect", compiled.bundle, "--json").stdout)[
        "variants"
    ]
    hot = [variant["guards"] for variant in variants if variant["hot_shape"]]
    assert hot == [["x: float32[1, 3, 4, 4]"], ["x: float32[8, 3, 4, 4]"]]
    for batch in 1, 7, 8:
        compiled.check(noise(batch, 3, 4, 4))
    with pytest.raises(stoker.GuardError, match=r"1\.\.64"):
        compiled.load()(noise(65, 3, 4, 4))


def test_a_variant_that_could_never_run_is_refused(tmp_path):
    archives = [
        harness.export(f, tmp_path / f.__name__, [noise(3)])[1] for f in (torch.sin, torch.cos)
    ]
    with pytest.raises(harness.CompileError, match="could never run"):
        harness.compile_archives(archives, tmp_path / "model.stk")


def test_derived_sizes(tmp_path):
    class Strided(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = torch.nn.Conv2d(2, 4, 3, stride=2, padding=1)

        def forward(self, x):
            y = F.max_pool2d(F.pad(self.conv(x).relu(), (1, 2)), 2, ceil_mode=True)
            return y.flatten(2).softmax(-1), F.interpolate(y, scale_factor=2.0).mean(1)

    dims = {"height": "8..40", "width": "8..40"}
    compiled = declared(Strided(), tmp_path, {"x": "f32[2, 2, height, width]"}, dims)
    assert compiled.report["fallback_ops"] == []
    for size in (8, 8), (9, 31), (40, 18):
        compiled.check(noise(2, 2, *size))


def test_relations_between_inputs(tmp_path):
    n = Dim("n", max=50)
    compiled = harness.compile_model(
        lambda x, y, z: x + y[1:] + z.view(-1, 2).sum(1),
        tmp_path,
        (noise(4), noise(5), noise(8)),
        dynamic_shapes=[{0: n}, {0: n + 1}, {0: 2 * n}],
    )
    compiled.check(noise(7), noise(8), noise(14))
    with pytest.raises(stoker.GuardError, match="args_2 has 15 in dimension 0.*args_0 has 7"):
        compiled.load()(noise(7), noise(8), noise(15))


def test_an_export_that_starts_at_two_runs_at_one_or_says_why_not(tmp_path):
    def at_one(function):
        sizes = [{0: Dim.AUTO}]
        harness.compile_model(function, tmp_path, [noise(5, 3)], None, sizes).check(noise(1, 3))

    at_one(lambda x: x.softmax(0) + x[0])
    # Export recorded the shapes [2, 3] and [n, 3], and at size 1 PyTorch gives others.
    for function in lambda x: x[:2] + 1, lambda x: x.squeeze(0) + 1:
        with pytest.raises(stoker.GuardError, match=r"args_0\.size\(0\)"):
            at_one(function)


def test_nested_inputs_outputs_and_scalars(tmp_path):
    class Nested(torch.nn.Module):
        def forward(self, pair, table, count, *, scale, negate):
            total = (pair[0] + pair[1][:1] + table["bias"]) * scale
            return {"total": -total if negate else total, "rest": (None, total.repeat(count, 1))}

    def arguments(count):
        return (noise(2, 3), noise(4, 3)), {"bias": noise(3)}, count

    options = {"scale": 0.5, "negate": True}
    sizes = {"pair": (None, None), "table": {"bias": None}, "count": Dim.DYNAMIC}
    sizes |= dict.fromkeys(options)
    compiled = harness.compile_model(Nested(), tmp_path, arguments(3), options, sizes)
    assert compiled.check(*arguments(5), **options)["rest"][0] is None
    with pytest.raises(stoker.GuardError, match=r"scale is 0\.25, but .* 0\.5"):
        compiled.load()(*arguments(5), scale=0.25, negate=True)
