"""`stoker_release` and its .push target, in a real workspace."""

import re

import harness
import pytest
import torch
from safetensors.torch import save_file

BUILD = """
load("@stoker//bazel:defs.bzl", "stoker_model", "stoker_release")

[stoker_model(name = name, exported = "model.pt2", archs = ["sm_90"]) for name in ["a", "b", "c"]]

filegroup(name = "shards", srcs = glob(["my shards/*"]))

stoker_release(
    name = "search",
    models = [":a", ":b", ":c"],
    weights = {":a": ":shards", "//small:b": ":shards"},
    release_name = "vision/search",
)

stoker_release(name = "stray", models = [":a"], weights = {":b": ":shards"})

stoker_release(name = "Upper", models = [":a"])
"""


@pytest.fixture(scope="module")
def workspace(new_workspace):
    workspace = new_workspace("encoder")
    module = torch.nn.PReLU()
    harness.export(module, workspace.path / "small", [torch.ones(4)])
    workspace.write("small/BUILD", BUILD)
    index = '{"weight_map": {"weight": "1.safetensors"}}'
    workspace.write("small/my shards/model.safetensors.index.json", index)
    save_file(module.state_dict(), workspace.path / "small/my shards/1.safetensors")
    return workspace


def test_push_uploads_the_models_and_their_weights(workspace, server_url, stoker_json):
    log = workspace.bazel("run", "//small:search.push", "--", "--tag", "v42", "--cache", server_url)
    (digest,) = re.findall(r"^vision/search@(sha256:\w+)$", log, re.MULTILINE)
    flag = f"--@stoker//:cache={server_url}"
    log = workspace.bazel("run", "//small:search.push", flag, "--", "--tag=prod")
    assert "uploaded nothing" in log
    (release,) = stoker_json("release", "list", "vision/", "--cache", server_url)["releases"]
    assert (release["digest"], release["tags"]) == (digest, ["prod", "v42"])
    weights = {name: model["has_weights"] for name, model in release["models"].items()}
    assert weights == {"a": True, "b": True, "c": False}


def test_mistakes_are_named(workspace):
    assert "-- --tag TAG" in workspace.bazel("run", "//small:search.push", status=2)
    assert "which `models` lacks" in workspace.bazel("build", "//small:stray", status=1)
    assert "Set `release_name`" in workspace.bazel("build", "//small:Upper.push", status=1)
