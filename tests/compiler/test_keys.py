"""Whatever changes the code changes the key, and nothing else does."""

import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import harness
import pytest
import torch
from torch.export import Dim

X = torch.arange(8.0)


@pytest.fixture(autouse=True)
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path / "store"))


class Shifted(torch.nn.Module):
    def __init__(self, constant):
        super().__init__()
        self.constant = torch.tensor(constant)

    def forward(self, x):
        return x + self.constant


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda x: x + 123, lambda x: x + 1234),
        (lambda x: 1 / (x * 0.0), lambda x: 1 / (x * -0.0)),
        (lambda x: x.long() * 2, lambda x: x.long() * 2.0),
        (Shifted([1.0]), Shifted([2.0])),
    ],
)
def test_another_constant_gets_another_key_and_answer(tmp_path, first, second):
    reports = [harness.check(model, tmp_path, X) for model in (first, second)]
    assert reports[0]["graph_hash"] != reports[1]["graph_hash"]
    assert reports[0]["model_keys"] != reports[1]["model_keys"]


def test_each_option_gives_its_own_bytes_whatever_was_cached_before(tmp_path):
    def archive(name, x, limit):
        return harness.export(torch.sum, tmp_path / name, [x], None, [{0: Dim("n", max=limit)}])[1]

    base = archive("base", X, 64)
    builds = [
        [base, "--arch", "sm_90"],
        [base, "--arch", "sm_90a"],
        [base, "--arch", "sm_80"],
        [base, "--arch", "sm_80,sm_90"],
        [base, "--arch", "sm_90", "--hot-shape", "args_0.size(0)=16"],
        [archive("wider", X, 4096), "--arch", "sm_90"],
        [archive("half", X.half(), 64), "--arch", "sm_90"],
    ]

    def build(arguments, store):
        bundle, environment = tmp_path / "out.stk", {**os.environ, "STOKER_CACHE_DIR": store}
        result = harness.run_stoker("compile", *arguments, "-o", bundle, "--json", env=environment)
        return tuple(json.loads(result.stdout)["model_keys"]), bundle.read_bytes()

    forwards = [build(arguments, tmp_path / "forwards") for arguments in builds]
    backwards = [build(arguments, tmp_path / "backwards") for arguments in reversed(builds)]
    assert forwards == backwards[::-1]
    for a, b in itertools.combinations(forwards, 2):
        assert a[0] != b[0]
        assert a[1] != b[1]


def test_spellings_of_architectures_share_a_key(tmp_path):
    archive = harness.export(torch.neg, tmp_path, [X])[1]
    reports = [
        harness.compile_archives([archive], tmp_path / "out.stk", arch=spelling)
        for spelling in ("sm_80,sm_90", "9.0+PTX;8.0", "SM90 compute_80 90")
    ]
    assert [report["compiled"] for report in reports] == [2, 0, 0]
    assert reports[0]["model_keys"] == reports[1]["model_keys"] == reports[2]["model_keys"]


SCRIPT = """
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.LAYER = torch.nn.Linear(8, 8)

    def forward(self, x, y):
        LOCAL = self.LAYER(x).relu() + y.sum(0)
        return LOCAL.softmax(0)

sizes = {0: torch.export.Dim("a", max=50)}, {0: torch.export.Dim("b", max=60)}
program = torch.export.export(Model(), (torch.ones(3, 8), torch.ones(4, 8)), dynamic_shapes=sizes)
torch.export.save(program, "model.pt2")
"""


def test_names_paths_weights_and_the_environment_leave_no_trace(tmp_path):
    def build(folder, script, *flags, **variables):
        folder = tmp_path / folder
        folder.mkdir()
        (folder / "model.py").write_text(script)
        options = {"cwd": folder, "env": {**os.environ, "HOME": str(folder), **variables}}
        subprocess.run([sys.executable, folder / "model.py"], check=True, **options)
        command = "compile", "model.pt2", "--arch", "90", "-o", "model.stk", "--json", *flags
        report = json.loads(harness.run_stoker(*command, **options).stdout)
        return report, (folder / "model.stk").read_bytes()

    first, bundle = build("a", SCRIPT, "--jobs=1", PYTHONHASHSEED="1", LC_ALL="C")
    elsewhere = {"PYTHONHASHSEED": "2", "LC_ALL": "de_DE.UTF-8", "HOSTNAME": "other"}
    cold, cold_bundle = build("b c", SCRIPT, "--jobs=8", "--no-local-store", **elsewhere)
    assert cold["compiled"] == first["compiled"] > 0
    assert (cold["model_keys"], cold_bundle) == (first["model_keys"], bundle)

    renamed = "# A comment.\n" + SCRIPT.replace("LOCAL", "hidden").replace("LAYER", "dense")
    hit, _ = build("renamed", renamed)
    assert (hit["model_keys"], hit["compiled"]) == (first["model_keys"], 0)
    # The hit has this model's lines, not those of the model that filled the cache.
    listing = harness.run_stoker("inspect", tmp_path / "renamed/model.stk").stdout
    assert "model.py:12" in listing
    assert "model.py:10" not in listing


def test_another_nvrtc_is_another_key_and_needs_no_library_path(tmp_path):
    archive = harness.export(torch.neg, tmp_path, [X])[1]
    usual = harness.compile_archives([archive], tmp_path / "usual.stk")

    installed = Path(sys.prefix) / "lib"
    for name in "libnvrtc.so.13", "libnvrtc-builtins.so.13.0":
        library = bytearray((installed / name).read_bytes())
        library[library.index(b"\x03\0\0\0GNU\0") + 8] ^= 1  # in the build ID
        (tmp_path / name).write_bytes(library)
    environment = {**os.environ, "STOKER_NVRTC": tmp_path / "libnvrtc.so.13", "LD_LIBRARY_PATH": ""}
    command = "compile", archive, "--arch", "90", "-o", tmp_path / "other.stk", "--json"
    other = json.loads(harness.run_stoker(*command, env=environment).stdout)
    assert other["compiled"] == 1
    assert other["model_keys"] != usual["model_keys"]

    environment["STOKER_NVRTC"] = "/nonexistent"
    assert "STOKER_NVRTC" in harness.run_stoker(*command, env=environment, status=1).stderr
    harness.run_stoker("verify", tmp_path / "other.stk", "--device", "sim", env=environment)
