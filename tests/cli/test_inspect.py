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
