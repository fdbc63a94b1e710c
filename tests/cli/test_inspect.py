"""What `stoker inspect` says of a kernel's resources and traffic."""

import json
import re
import subprocess

import harness
import pytest
import torch

ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"]
WIDTH = 2048


def inspect(bundle, *flags):
    return json.loads(harness.run_stoker("inspect", bundle, "--json", *flags).stdout)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """A row that needs shared memory, and a float64 sine, whose slow path needs a stack."""
    folder = tmp_path_factory.mktemp("inspect")
    rows = torch.export.Dim("rows", max=64)
    args = torch.ones(4, WIDTH), torch.ones(8, dtype=torch.float64)
    function = lambda x, y: (x.softmax(-1), y.sin())
    _, archive = harness.export(function, folder, args, dynamic_shapes=[{0: rows}, {}])
    harness.compile_archives([archive], folder / "model.stk", arch=",".join(ARCHITECTURES))
    return folder / "model.stk"


def test_resources_are_those_that_cuobjdump_reads(bundle, tmp_path):
    kernels = inspect(bundle, "--extract", tmp_path)["kernels"]
    text = harness.run_stoker("inspect", bundle).stdout
    for kernel in kernels:
        assert sorted(kernel["resources"]) == sorted(ARCHITECTURES)
        for architecture, got in kernel["resources"].items():
            cubin = tmp_path / f"{kernel['name']}.{architecture}.cubin"
            dump = subprocess.check_output(["cuobjdump", "-res-usage", "-elf", cubin], text=True)
            usage = re.search(r"REG:(\d+) STACK:(\d+) SHARED:(\d+)", dump)
            expected = [*map(int, usage.groups()), dump.count("SpillRefill")]
            assert [
                got[k] for k in ("registers", "stack_bytes", "shared_bytes", "spills")
            ] == expected
            assert f"{architecture}: {got['registers']} registers, {got['spills']} spills" in text
    for key in ("stack_bytes", "shared_bytes"):
        assert any(kernel["resources"]["sm_80"][key] for kernel in kernels)


def test_a_size_that_the_model_lacks_is_wrong_usage(bundle):
    (name,) = inspect(bundle)["variants"][0]["shape"]
    message = harness.run_stoker("inspect", bundle, "--shape", "length=3", status=2).stderr
    assert f"--shape names length, but the model's dynamic sizes are: {name}." in message


@pytest.mark.parametrize(("asked", "rows"), [(None, 64), (3, 3), (1000, 64)])
def test_bytes_are_counted_at_a_stated_shape(bundle, asked, rows):
    (name,) = inspect(bundle)["variants"][0]["shape"]
    flags = ["--shape", f"{name}={asked}"] if asked else []
    report = inspect(bundle, *flags)
    (variant,) = report["variants"]
    assert variant["shape"] == {name: rows}
    softmax = 2 * rows * WIDTH * 4
    assert variant["bytes_moved"] == variant["least_bytes"] == softmax + 2 * 8 * 8
    assert {kernel["least_bytes"] for kernel in report["kernels"]} == {softmax, 2 * 8 * 8}
    text = harness.run_stoker("inspect", bundle, *flags).stdout
    assert f"at {name}={rows}, a call's kernels move" in text
    assert "moves 128 B, and the least possible is 128 B" in text


def test_work_at_load_is_shown_apart(tmp_path):
    module = torch.nn.Sequential(torch.nn.Conv2d(8, 8, 3), torch.nn.BatchNorm2d(8)).eval()
    bundle = harness.compile_model(module, tmp_path, [torch.ones(1, 8, 6, 6)]).bundle
    report = inspect(bundle)
    at_load = sum(kernel["setup_launches"] for kernel in report["kernels"])
    assert at_load == report["setup"]["launches"] > 0
    assert sum(kernel["launches"] for kernel in report["kernels"]) == report["launches"]
    per_call, setup = harness.run_stoker("inspect", bundle).stdout.split("Kernels, once at load")
    assert "aten.conv2d" in per_call and "aten.batch_norm" in setup
