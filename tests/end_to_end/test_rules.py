"""The Bazel rules, as a workspace outside this one uses them."""

import pytest
import torch

LOAD = 'load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_model_test")\n'
SMALL = 'inputs = {"x": "f32[n, 8]"}, dims = {"n": "1..4"}, archs = ["sm_90"]'
KEYS = ["ca_file", "signing_key", "trusted_keys"]
MODELS = """\
import torch
from library.constants import SCALE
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
    workspace.write("library/constants.py", "SCALE = 3\n")
    workspace.write(
        "library/BUILD",
        'filegroup(name = "library", srcs = ["constants.py"], visibility = ["//models:__pkg__"])',
    )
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
        'factory = "m:f", archs = []': "`archs` is empty",
        'exported = "m.pt2", dims = {"n": "1..2"}': "`dims` goes with `factory`",
        f'factory = "m:f", hot_shapes = ["n:1"], {SMALL}': '`hot_shapes` has "n:1"',
        f'factory = "m:f", hot_shapes = ["k=1"], {SMALL}': '`hot_shapes` names "k"',
    }
    rules = [f'stoker_model(name = "m{i}", {text})\n' for i, text in enumerate(mistakes)]
    workspace.write("mistakes/BUILD", LOAD + "".join(rules))
    log = workspace.bazel("build", "--nobuild", "--keep_going", "//mistakes:all", status=1)
    for message in mistakes.values():
        assert message in log


@pytest.mark.parametrize("mode", ["--enable_bzlmod", "--noenable_bzlmod"])
def test_from_source_the_tools_are_built_in_one_configuration(workspace, mode):
    query = "kind(cc_binary, deps(//:encoder_test))"
    log = workspace.bazel("cquery", mode, "--repo_env=STOKER_PREFIX=", query)
    assert log.count("//cli:stoker (") == 1
    assert log.count("//cli/runner:stoker-runner (") == 1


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
