"""C++ models through the Bazel rule, on a machine that has no Python for it."""

import os
import re
import subprocess

import harness
import pytest
import torch
from safetensors.torch import load_file

import stoker

NO_PYTHON = "--repo_env=STOKER_PYTHON=none"
# One library for several models, since LibTorch's headers are slow to compile.
PROBE = """\
#include <ATen/ops/ones.h>
#include <torch/cuda.h>
#include "stoker/jit.h"

stoker::CcModel stoker_model() {
  const at::Tensor table = at::ones({2}, torch::cuda::is_available() ? at::kCUDA : at::kCPU);
  const auto function = [table](const at::Tensor& x) {
    if (x.dim() == 2) return x.sum().item<float>() > 0 ? x : x.neg();
    const bool on_gpu = table.is_cuda() && torch::cuda::is_available();
    return on_gpu ? x.add(table) : x.sub(table);
  };
  return {function, "x"};
}
"""
PROBE_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")
load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")

cc_library(name = "probe", srcs = ["probe.cc"], copts = ["-g1"], deps = ["@stoker//:jit"])
stoker_model(name = "devices", cc_model = ":probe", inputs = {"x": "f32[2]"}, archs = ["sm_90"])
stoker_model(name = "values", cc_model = ":probe", inputs = {"x": "f32[2, 2]"})
stoker_model_test(name = "devices_test", model = ":devices")
"""


@pytest.fixture(scope="module")
def workspace(new_workspace):
    workspace = new_workspace("cc_model")
    workspace.edit(".bazelrc", "--strip=never", f"--strip=never {NO_PYTHON}")
    workspace.bazel("build", "//:pairs", "//:gate")
    return workspace


@pytest.mark.parametrize("batch", [1, 2, 100, 128])
def test_a_size_read_in_cpp_is_not_baked_in(workspace, batch):
    model = stoker.load(workspace.built / "pairs.stk", device="sim")
    x = torch.randn(batch, 6)
    torch.testing.assert_close(model(x), x.reshape(batch, 3, 2).sum(-1))


def test_a_size_that_was_not_traced_is_refused(workspace):
    model = stoker.load(workspace.built / "pairs.stk", device="sim")
    with pytest.raises(stoker.GuardError, match=r"has 129 in dimension 0 \(batch\).*1\.\.128"):
        model(torch.randn(129, 6))


@pytest.mark.parametrize("batch", [1, 2, 64, 65, 100])
def test_a_branch_on_a_size_gives_variants_that_take_new_weights(workspace, batch):
    saved = load_file(workspace.built / "gate.safetensors")
    weights = {name: torch.randn_like(tensor) for name, tensor in saved.items()}
    model = stoker.load(workspace.built / "gate.stk", weights=weights, device="sim")
    x, bias = torch.randn(batch, 6), torch.randn(4)
    y = x @ weights["project.weight"].T + weights["project.bias"] - bias
    torch.testing.assert_close(model(bias=bias, x=x), y.tanh() if batch > 64 else y.relu())


def test_the_model_test_covers_both_variants(workspace):
    output = workspace.bazel("test", "//:gate_test")
    assert "batch=1" in output
    assert "batch=65" in output
    assert "gate matches eager on the simulator" in output


def test_operators_have_the_models_lines(workspace):
    report = harness.run_stoker("inspect", workspace.built / "gate.stk").stdout
    assert "gate.cc:10" in report
    assert "gate.cc:11" in report


def test_jit_works_with_an_installed_stoker(workspace):
    assert "[100, 3] adds up to 600\nprograms: 1\n" in workspace.bazel("run", "//:jit")


def test_jit_shares_a_server_with_other_machines_and_builds(workspace, server_url, tmp_path):
    def kernels_compiled(machine, url):
        settings = {"STOKER_CACHE_DIR": str(tmp_path / machine), "STOKER_CACHE_URL": url}
        output = subprocess.check_output(
            workspace.built / "jit", env=os.environ | settings, text=True
        )
        assert "adds up to 600" in output
        return int(re.search(r"kernels compiled: (\d+)", output)[1])

    workspace.bazel("build", "//:jit")
    alone = kernels_compiled("alone", "")
    workspace.bazel("build", "//:pairs", f"--@stoker//:cache={server_url}")
    assert kernels_compiled("first", server_url) < alone
    assert kernels_compiled("second", server_url) == 0


@pytest.mark.parametrize(
    ("attributes", "messages"),
    [
        (
            'dims = {"n": "1..100000"}, inputs = {"x": "f32[n, 6]"}',
            ["//:bad: pairs.cc:6: size(0) on the input x", "100000 shapes", "Use sym_size()"],
        ),
        ('inputs = {"y": "f32[1, 6]"}', ["inputs has (y), but stoker_model() names (x)"]),
        (
            'dims = {"n": "6..7"}, inputs = {"x": "f32[1, n]"}',
            ["//:bad: at n=7: pairs.cc:6: aten.reshape.default: shape '[1, 3, 2]' is invalid"],
        ),
        ('inputs = {"x": "f32[1, 6]"}, flags = {"a": ["1"]}', ["`flags` goes with", "each value"]),
    ],
)
def test_a_refusal_says_why(workspace, attributes, messages):
    kept = (workspace.path / "BUILD").read_text().partition("# Refused")[0]
    rule = f'stoker_model(name = "bad", cc_model = ":pairs_cc", {attributes})'
    workspace.write("BUILD", f"{kept}# Refused\n{rule}\n")
    output = workspace.bazel("build", "//:bad", status=1)
    for message in messages:
        assert message in output
    assert "frame #" not in output


def test_a_trace_that_is_cut_short_is_refused(workspace, tmp_path):
    whole = (workspace.built / "pairs.trace").read_bytes()
    (tmp_path / "cut.trace").write_bytes(whole[:-20])
    command = "compile", tmp_path / "cut.trace", "--arch", "90", "-o", tmp_path / "cut.stk"
    assert "cut short" in harness.run_stoker(*command, status=1).stderr


@pytest.fixture(scope="module")
def without_bzlmod(workspace):
    workspace.write("probe/probe.cc", PROBE)
    workspace.write("probe/BUILD", PROBE_BUILD)
    return lambda *args, **options: workspace.bazel(*args, "--noenable_bzlmod", **options)


def test_tests_of_the_device_take_the_gpus_branch_or_are_reported(without_bzlmod, workspace):
    output = without_bzlmod("test", "//probe:devices_test")
    assert "warning: probe/probe.cc:6: torch::cuda::is_available() finds no GPU" in output
    model = stoker.load(workspace.built / "probe/devices.stk", device="sim")
    assert model(torch.zeros(2)).tolist() == [1, 1]


def test_a_branch_on_a_value_is_refused_with_its_line(without_bzlmod):
    output = without_bzlmod("build", "//probe:values", status=1)
    assert "//probe:values: in the model: probe/probe.cc:8: aten.item.default: " in output
    assert "torch::where" in output
