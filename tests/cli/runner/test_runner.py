"""`stoker run`, `verify` and `bench`, through the installed command."""

import json
import os
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 4)

    def forward(self, ids, factor):
        return self.table(ids) * factor, None, ids + 1


IDS = torch.tensor([0, 4, 2])


def stoker(*arguments):
    return subprocess.run(["stoker", *arguments], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def module():
    return Lookup()


@pytest.fixture(scope="module")
def bundle(module, tmp_path_factory):
    directory = tmp_path_factory.mktemp("lookup")
    shapes = ({0: torch.export.Dim("n", min=2, max=100)}, None)
    program = torch.export.export(module, (IDS, 2), dynamic_shapes=shapes)
    torch.export.save(program, directory / "lookup.pt2")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_CACHE_DIR", str(directory / "store"))
        path = directory / "lookup.stk"
        result = stoker("compile", directory / "lookup.pt2", "--arch", "sm_80", "-o", path)
        assert result.returncode == 0, result.stderr
        yield path


@pytest.fixture
def run(bundle, tmp_path):
    def run(inputs, weights=None, device="sim"):
        given, outputs = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
        save_file(inputs, given)
        files = ["--inputs", given, "--outputs", outputs]
        weights = weights or bundle.with_suffix(".pt2")
        result = stoker("run", bundle, "--weights", weights, *files, "--device", device)
        assert outputs.exists() == (result.returncode == 0)
        assert result.stdout == ""
        return result, load_file(outputs) if outputs.exists() else None

    return run


@pytest.mark.parametrize("scalars", [{}, {"factor": torch.tensor(2)}])
def test_outputs_are_keyed_by_position(run, module, scalars):
    result, outputs = run({"ids": IDS} | scalars)
    assert result.returncode == 0, result.stderr
    assert outputs.keys() == {"0", "2"}
    assert torch.equal(outputs["0"], module(IDS, 2)[0])
    assert torch.equal(outputs["2"], IDS + 1)


@pytest.mark.parametrize(
    ("inputs", "status", "message"),
    [
        ({}, 3, 'input "ids" is missing'),
        ({"ids": IDS, "mask": IDS.clone()}, 3, 'input "mask" is unknown'),
        ({"ids": IDS, "factor": torch.tensor(3)}, 3, "factor is 3"),
        ({"ids": IDS.repeat(40)}, 3, "ids has 120 in dimension 0"),
        ({"ids": IDS + 1}, 1, "out of range"),
    ],
)
def test_bad_inputs_leave_no_output(run, inputs, status, message):
    result, _ = run(inputs)
    assert result.returncode == status
    assert message in result.stderr


def test_a_foreign_weights_file_is_named(run, bundle):
    result, _ = run({"ids": IDS}, weights=bundle)
    assert result.returncode == 1
    assert f"cannot read {bundle} as safetensors" in result.stderr


def test_wrong_usage_exits_2(run, bundle):
    assert run({"ids": IDS}, device="tpu")[0].returncode == 2
    assert stoker("run", bundle).returncode == 2
    for command, *flags in [
        ("verify", "--shape", "rows=3"),
        ("verify", "--seed", "-1"),
        ("bench", "--seconds", "nan"),
        ("bench", "--seconds", "1s"),
    ]:
        result = stoker(command, bundle, "--device", "sim", *flags)
        assert result.returncode == 2 and flags[0] in result.stderr, flags


def test_help_and_wrong_usage_need_no_runner(tmp_path):
    trace = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    for words, status in [(["verify", "--help"], 0), (["run", "m.stk"], 2)]:
        result = subprocess.run(
            ["stoker", *words], env=os.environ | trace, capture_output=True, check=False
        )
        assert result.returncode == status
    loaded = "".join(file.read_text() for file in tmp_path.iterdir())
    assert "libc.so" in loaded and "libtorch" not in loaded


def test_verify_makes_up_weights_and_valid_indices(bundle):
    result = stoker("verify", bundle, "--device", "sim", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert report["matches"]
    types = [case["tensors"][0]["type"] for case in report["cases"]]
    assert {"float32[2, 4]", "float32[37, 4]", "float32[64, 4]"} <= set(types)


@pytest.mark.parametrize("flags", [[], ["--cuda-graphs"]])
def test_bench_times_each_shape_beside_eager(bundle, flags):
    result = stoker("bench", bundle, "--device", "sim", "--seconds", "0", "--json", *flags)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["simulated"]
    assert len(report["cases"]) == 4
    for case in report["cases"]:
        assert case["replayed"] == bool(flags)
        assert case["speedup"] == pytest.approx(case["eager_median_ms"] / case["median_ms"])


def test_bench_says_that_the_simulator_is_no_gpu(bundle):
    result = stoker("bench", bundle, "--device", "sim", "--seconds", "0")
    assert result.returncode == 0, result.stderr
    assert "These are not GPU timings" in result.stdout
