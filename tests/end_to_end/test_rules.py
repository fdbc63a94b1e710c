"""The Bazel rules, as a workspace outside this one uses them."""

import json

import pytest
import torch

LOAD = 'load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")\n'
SMALL = 'inputs = {"x": "f32[n, 8]"}, dims = {"n": "1..4"}, archs = ["sm_90"]'
KEYS = ["ca_file", "signing_key", "trusted_keys"]
LIBRARY = """\
py_library(name = "inner", srcs = ["src/constants.py"], imports = ["src"])
py_library(name = "library", deps = [":inner"], visibility = ["//models:__pkg__"])
"""
CONSUMER = """\
load("@stoker//bazel:defs.bzl", "StokerModelInfo", "StokerReleaseInfo")

def _describe(ctx):
    model, release = ctx.attr.model[StokerModelInfo], ctx.attr.release[StokerReleaseInfo]
    files = [model.bundle, model.weights, release.bundles["encoder"], release.weights["encoder"]]
    print("found", model.archs, [file.basename for file in files])

describe = rule(_describe, attrs = {"model": attr.label(), "release": attr.label()})
"""
MODELS = """\
import torch
from constants import SCALE
from generated import SHIFT

class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
        self.b.weight = self.a.weight

    def forward(self, x):
        y = self.b(self.a(x)) * SCALE
        return {"y": y * 2 if x.shape[0] == 1 else y + SHIFT, "best": x.argmax(1)}

class TwoFaced(torch.nn.Module):
    def forward(self, x):
        return x + (1e-3 if torch.compiler.is_exporting() else 0)

class DataDependent(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
"""


@pytest.fixture(scope="module")
def workspace(new_workspace):
    workspace = new_workspace("encoder")
    workspace.write("library/src/constants.py", "SCALE = 3\n")
    workspace.write("library/BUILD", LIBRARY)
    workspace.write("models/models.py", MODELS)
    build = 'genrule(name = "generate", outs = ["generated.py"], cmd = "echo SHIFT = 5 > $@")\n'
    for name in ("Tied", "TwoFaced", "DataDependent"):
        build += f"""
stoker_model(name = "{name}", factory = "models:{name}", srcs = ["models.py", "generated.py"],
             deps = ["//library"], hot_shapes = ["n=2"], {SMALL})
stoker_model_test(name = "{name}_test", model = ":{name}")
"""
    workspace.write("models/BUILD", LOAD + build)
    return workspace


def test_a_factory_with_imports_ties_and_a_branch_matches_eager(workspace):
    log = workspace.bazel("test", "//models:Tied_test")
    assert all(f"ok  n={n}: output {output}" in log for n in (1, 3, 4) for output in (0, 1))


def test_a_model_test_fails_when_the_bundle_is_not_the_model(workspace):
    assert "MISMATCH  n=3" in workspace.bazel("test", "//models:TwoFaced_test", status=3)


def test_a_capture_error_is_a_line_and_advice(workspace):
    log = workspace.bazel("build", "//models:DataDependent", status=1)
    assert "//models:DataDependent: models/models.py:21: This branches on a tensor's value" in log
    assert "torch.cond" in log
    assert "Traceback" not in log


def test_the_token_stays_out_of_every_action_and_the_url_out_of_capture(workspace, tmp_path):
    (tmp_path / "token").write_text("a-secret")
    flags = ["--@stoker//:cache=http://127.0.0.1:1", f"--@stoker//:token_file={tmp_path}/token"]
    flags += [f"--@stoker//:{name}=/keys/{name}" for name in KEYS]
    capture, compile = (
        workspace.bazel("aquery", f"mnemonic({mnemonic}, //:encoder)", *flags)
        for mnemonic in ("StokerCapture", "StokerCompile")
    )
    assert f"STOKER_TOKEN_FILE={tmp_path}/token" in compile
    assert all(f"STOKER_{name.upper()}=/keys/{name}" in compile for name in KEYS)
    assert "a-secret" not in compile
    assert "stoker_capture" in capture
    assert "127.0.0.1" not in capture
    assert str(tmp_path) not in capture


def test_a_mistake_names_its_attribute(workspace):
    mistakes = {
        "": "exactly one of `factory`, `exported` and `cc_model`",
        f'factory = "m.py", {SMALL}': '`factory` is "m.py"',
        'factory = "m:f"': "`inputs` is empty",
        'exported = "m.pt2", archs = []': "`archs` is empty",
        'exported = "m.pt2", archs = ["8.0;9.0+PTX", "hopper"]': '`archs` has "hopper"',
        'factory = "m:f", inputs = {"x": "f32[n"}': '`inputs` gives x the type "f32[n"',
        'factory = "m:f", inputs = {"x": "f32[2*k+1]"}': '`inputs` gives x the size "k"',
        'factory = "m:f", inputs = {"x": "n"}, dims = {"n": "1-4"}': "`dims` gives n the range",
        'factory = "m:f", inputs = {"x": "n"}, dims = {"n": "4..1"}': 'the range "4..1"',
        f'factory = "m:f", hot_shapes = ["n=5"], {SMALL}': "`hot_shapes` has n=5",
        'exported = "m.pt2", dims = {"n": "1..2"}': "`dims` goes with `factory`",
        f'factory = "m:f", hot_shapes = ["n:1"], {SMALL}': '`hot_shapes` has "n:1"',
        f'factory = "m:f", hot_shapes = ["k=1"], {SMALL}': '`hot_shapes` names "k"',
    }
    rules = [f'stoker_model(name = "m{i}", {text})\n' for i, text in enumerate(mistakes)]
    workspace.write("mistakes/BUILD", LOAD + "".join(rules))
    log = workspace.bazel("build", "--nobuild", "--keep_going", "//mistakes:all", status=1)
    for message in mistakes.values():
        assert message in log


def test_a_flag_gives_the_architectures_of_a_model_that_names_none(workspace):
    workspace.write("archs/BUILD", LOAD + 'stoker_model(name = "m", exported = "m.pt2")')
    query = ["aquery", "mnemonic(StokerCompile, //archs:m + //:encoder)"]
    assert workspace.bazel(*query).count("sm_80,sm_90") == 2
    log = workspace.bazel(*query, "--@stoker//:archs=sm_86,sm_100", "--@stoker//:explain")
    assert (log.count("sm_80,sm_90"), log.count("sm_86,sm_100"), log.count("--explain")) == (
        1,
        1,
        2,
    )
    assert '--@stoker//:archs has "new"' in workspace.bazel(
        *query, "--@stoker//:archs=new", status=1
    )


def test_providers_and_output_groups(workspace):
    workspace.write("describe.bzl", CONSUMER)
    with open(workspace.path / "BUILD", "a") as build:
        build.write('load(":describe.bzl", "describe")\n')
        build.write('describe(name = "describe", model = ":encoder", release = ":search")\n')
    files = '"encoder.stk", "encoder.safetensors"'
    assert f'found ["sm_80", "sm_90"] [{files}, {files}]' in workspace.bazel("build", "//:describe")

    log = workspace.bazel("build", "//models:Tied", "--output_groups=bundle,report")
    assert "Tied.stk\n" in log and "Tied.capture" not in log
    assert json.loads((workspace.built / "models/Tied.stk.json").read_text())["kernels"]
    assert "<svg" in (workspace.built / "models/Tied.stk.html").read_text()


def test_an_exported_program_in_a_workspace_without_bzlmod(workspace):
    module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.LayerNorm(8)).eval()
    shapes = [{0: torch.export.Dim("batch", min=2, max=9)}]
    workspace.write(
        "exported/BUILD",
        LOAD + 'stoker_model(name = "m", exported = "m.pt2")\n'
        'stoker_model_test(name = "m_test", model = ":m")\n',
    )
    program = torch.export.export(module, (torch.ones(3, 8),), dynamic_shapes=shapes)
    torch.export.save(program, workspace.path / "exported/m.pt2")
    assert workspace.bazel("test", "--noenable_bzlmod", "//exported:m_test").count("ok  ") == 3
