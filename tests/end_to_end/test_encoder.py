"""The demo's encoder from the command line: its machine code, its faults and its refusals."""

import json
import os
import re
import runpy
import urllib.request
from pathlib import Path

import damaged_kernels
import harness
import pytest
import torch
from safetensors.torch import save_file

from stoker_capture import Declaration, capture, eager, samples

DECLARATION = Declaration.parse(
    {"input_ids": "i64[batch, seq]", "attention_mask": "i64[batch, seq]"},
    {"batch": "1..64", "seq": "1..512"},
)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    example = runpy.run_path(Path(__file__).parents[2] / "examples/encoder/encoder.py")
    with torch.no_grad():
        module = eager.randomize(example["create"]())
    archives = capture(module, DECLARATION, folder, "//:encoder")
    bundle = folder / "encoder.stk"
    save_file(module.state_dict(), folder / "weights.safetensors")
    report = harness.compile_archives(archives, bundle, arch="sm_80,sm_90")
    return harness.Compiled(module, bundle, report)


def test_the_sass_has_wide_accesses_and_no_spills(encoder, check_machine_code):
    check_machine_code(encoder.bundle)


def test_corrupting_any_one_kernel_fails_the_comparison(encoder, tmp_path):
    def check(compiled):
        for sizes in samples.sample_sizes(DECLARATION):  # those of `stoker_model_test`
            compiled.check(**samples.sample_inputs(encoder.module, DECLARATION, sizes))

    check(encoder)
    damaged = dict(damaged_kernels.bundles(encoder.bundle, tmp_path))
    assert len(damaged) >= 5
    for bundle in damaged.values():
        with pytest.raises(AssertionError, match="against float64"):
            check(harness.Compiled(encoder.module, bundle, {}))


def run(encoder, folder, inputs, status, bundle=None):
    save_file(inputs, folder / "in.safetensors")
    message = harness.run_stoker(
        *("run", bundle or encoder.bundle, "--device", "sim"),
        *("--weights", encoder.bundle.with_name("weights.safetensors")),
        *("--inputs", folder / "in.safetensors", "--outputs", folder / "out.safetensors"),
        status=status,
    ).stderr
    assert (folder / "out.safetensors").exists() == (status == 0)
    return message


def test_a_shape_outside_the_guards_exits_3(encoder, tmp_path):
    inputs = {name: torch.ones(2, 600, dtype=torch.int64) for name in DECLARATION.inputs}
    message = run(encoder, tmp_path, inputs, status=3)
    assert "has 600 in dimension 1 (seq), but this model was built for 1..512." in message
    assert 'Widen dims["seq"] in //:encoder and rebuild.' in message


def test_a_truncated_or_foreign_bundle_leaves_no_output(encoder, tmp_path):
    (tmp_path / "cut.stk").write_bytes(encoder.bundle.read_bytes()[:-100])
    inputs = samples.sample_inputs(encoder.module, DECLARATION, {"batch": 3, "seq": 5})
    assert "cut short" in run(encoder, tmp_path, inputs, 1, tmp_path / "cut.stk")
    archive = encoder.bundle.with_name("0.pt2")
    assert "is not a Stoker bundle" in run(encoder, tmp_path, inputs, 1, archive)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--arch is required"),
        (["--arch", "hopper"], "not a GPU architecture"),
        (["--arch", "sm_70"], "cannot build for sm_70. It knows sm_75"),
        (["--arch", "90", "--hot-shape", "batch"], 'cannot read --hot-shape "batch"'),
        (["--arch", "90", "--hot-shape", "rows=2"], "dynamic sizes are: "),
        (["--arch", "90", "--hot-shape", "batch=65"], "lies outside"),
    ],
)
def test_wrong_usage_exits_2_and_keeps_the_old_output(encoder, tmp_path, flags, message):
    output = tmp_path / "encoder.stk"
    output.write_text("old")
    command = "compile", encoder.bundle.with_name("0.pt2"), "-o", output, *flags
    assert message in harness.run_stoker(*command, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_hit_on_the_server_is_one_round_trip(encoder, tmp_path, server_url):
    def requests():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open(f"{server_url}/metrics").read().decode()
        return sum(map(float, re.findall(r"^stoker_requests_total\S* (\S+)", metrics, re.M)))

    def build(store):
        command = "compile", encoder.bundle.parent, "--arch", "80,90", "-o", tmp_path / "out.stk"
        environment = {**os.environ, "STOKER_CACHE_DIR": tmp_path / store}
        before = requests()
        result = harness.run_stoker(*command, "--cache", server_url, "--json", env=environment)
        assert (tmp_path / "out.stk").read_bytes() == encoder.bundle.read_bytes()
        return json.loads(result.stdout)["compiled"], requests() - before

    # A cold build renews its leases as time passes, so its requests have no fixed number.
    assert build("first")[0] == encoder.report["kernels"]
    assert build("second") == (0, 1)
