"""A flag that changes the result's type, from the rule to each way of running the model."""

import logging
import os
import runpy

import pytest
import torch
from harness import run_stoker
from safetensors.torch import load_file, save_file

import stoker
from stoker_capture import eager

MODEL = """\
import torch
from torch import nn

class Orbitals(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.out = nn.Linear(2, 16), nn.Linear(2, 16), nn.Linear(16, 4)
        self.use_det = False
        self.double()

    def forward(self, x):
        matrices = self.out(torch.tanh(self.a(x)) + self.b(x))
        return torch.linalg.slogdet(matrices) if self.use_det else matrices

def head():
    return nn.Sequential(nn.Linear(16, 16), nn.GELU(), nn.Linear(16, 16), nn.LayerNorm(16))
"""
BUILD = """\
load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")

stoker_model(
    name = "orbitals",
    srcs = ["orbitals.py"],
    factory = "orbitals:Orbitals",
    inputs = {"x": "f64[batch, 4, 2]"},
    dims = {"batch": "1..64"},
    flags = {"use_det": ["False", "True"]},
    archs = ["sm_90"],
    weights = "orbitals.safetensors",
)

stoker_model(
    name = "head",
    srcs = ["orbitals.py"],
    factory = "orbitals:head",
    inputs = {"input": "f32[batch, 16]"},
    dims = {"batch": "1..64"},
)

stoker_model_test(name = "test", model = ":orbitals", shapes = ["batch=1", "batch=5"])
"""
X = torch.randn(3, 4, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def built(new_workspace, server_url):
    workspace = new_workspace("encoder")
    workspace.write("orbitals/orbitals.py", MODEL)
    workspace.write("orbitals/BUILD", BUILD)
    log = workspace.bazel("test", "//orbitals:all", f"--@stoker//:cache={server_url}")
    assert "ok  use_det=False, batch=5: output 0" in log
    assert "ok  use_det=True, batch=5: output 1" in log
    return workspace


@pytest.fixture
def files(built):
    return built.built / "orbitals/orbitals.stk", built.built / "orbitals/orbitals.safetensors"


@pytest.fixture
def module(built, files):
    module = runpy.run_path(built.path / "orbitals/orbitals.py")["Orbitals"]()
    module.load_state_dict(load_file(files[1]))
    return module


def assert_switches(model, module):
    for use_det in (False, True, False):
        model.use_det = use_det
        with torch.no_grad():
            result = model(X)
        module.use_det = use_det
        assert type(result) is type(module(X))
        eager.assert_matches_eager(module, {"x": X}, eager.flatten(result))


def test_the_attribute_switches_a_loaded_model(files, module):
    assert_switches(stoker.load(*files, device="sim"), module)


def test_the_attribute_switches_a_compiled_module(module):
    assert_switches(stoker.compile(module, "sim"), module)


def test_tanh_and_add_are_one_kernel_that_the_variants_share(files, stoker_json):
    report = stoker_json("inspect", files[0])
    assert len(report["variants"]) == 2
    (kernel,) = (k for k in report["kernels"] if "aten.tanh.default" in k["operators"])
    assert "aten.add.Tensor" in kernel["operators"]


def test_stoker_compile_takes_the_builds_kernels_from_the_server(
    built, server_url, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("STOKER_CACHE_URL", server_url)
    caplog.set_level(logging.INFO, "stoker")
    # Not the model with the flag: a bundle folds its first two layers into one.
    head = runpy.run_path(built.path / "orbitals/orbitals.py")["head"]()
    x = torch.ones(3, 16)
    torch._dynamo.mark_dynamic(x, 0, min=2, max=64)
    stoker.compile(head, "sim")(x)
    assert "2 kernels, 0 compiled, 2 from cache" in caplog.text


def test_the_bundle_runs_without_nvrtc(files, module, tmp_path):
    save_file({"x": X}, tmp_path / "in")
    paths = ["--weights", files[1], "--inputs", tmp_path / "in", "--outputs", tmp_path / "out"]
    # The loader lists every library that the process opens.
    environment = os.environ | {"LD_DEBUG": "files", "STOKER_NVRTC": str(tmp_path / "absent")}
    run = run_stoker(
        "run", files[0], *paths, "--device", "sim", "--flag", "use_det=True", env=environment
    )
    assert "libstoker_sim" in run.stderr
    assert "libnvrtc" not in run.stderr
    module.use_det = True
    eager.assert_matches_eager(module, {"x": X}, load_file(tmp_path / "out"))
