"""The pretrained all-MiniLM-L6-v2 example, with real sentences."""

import runpy
import subprocess
import sys

import pytest
import transformers

from stoker_capture import Declaration, capture
from stoker_capture.eager import assert_matches_eager, randomize
from stoker_capture.runner import run_bundle
from stoker_capture.weights import save_weights


@pytest.fixture(scope="module")
def workspace(new_workspace, server_url):
    workspace = new_workspace("minilm")
    subprocess.run([sys.executable, workspace.path / "download.py"], check=True)
    workspace.bazel("build", "//:minilm", f"--@stoker//:cache={server_url}")
    return workspace


@pytest.fixture(scope="module")
def create(workspace):
    return runpy.run_path(str(workspace.path / "minilm.py"))["create"]


@pytest.fixture(scope="module")
def pretrained(create):
    return create().eval()


def sentences(workspace, batch, length):
    """The first row is full. The others hold ever fewer sentences, and so ever more padding."""
    lines = (workspace.path / "sentences.txt").read_text().splitlines()
    texts = [" ".join((lines * 2)[row:][: 32 if row == 0 else 1 + row % 3]) for row in range(batch)]
    texts[batch // 2] = "It rained." if batch > 1 else texts[0]
    tokenizer = transformers.AutoTokenizer.from_pretrained(workspace.path / "checkpoint")
    tokens = tokenizer(texts, truncation=True, max_length=length, padding=True, return_tensors="pt")
    assert tokens["input_ids"].shape == (batch, length)
    assert batch == 1 or not tokens["attention_mask"].all()
    return {name: tokens[name] for name in ("input_ids", "attention_mask")}


@pytest.mark.parametrize("batch", [1, 3, 16])
@pytest.mark.parametrize("length", [7, 64, 200])
def test_one_bundle_matches_eager(workspace, pretrained, batch, length):
    inputs = sentences(workspace, batch, length)
    weights = workspace.built / "minilm.safetensors"
    outputs = run_bundle(workspace.built / "minilm.stk", weights, inputs)
    assert_matches_eager(pretrained, inputs, outputs)


@pytest.mark.parametrize(("batch", "length"), [(1, 7), (3, 64), (16, 200)])
def test_the_same_bundle_matches_eager_with_random_weights(
    workspace, create, tmp_path, batch, length
):
    module = randomize(create().eval())
    save_weights(module, tmp_path / "random.safetensors")
    inputs = sentences(workspace, batch, length)
    outputs = run_bundle(workspace.built / "minilm.stk", tmp_path / "random.safetensors", inputs)
    assert_matches_eager(module, inputs, outputs)


def test_the_sass_has_wide_accesses_and_no_spills(workspace, check_machine_code):
    check_machine_code(workspace.built / "minilm.stk")


def test_the_search_example_finds_the_sentence_about_bread(workspace):
    output = subprocess.check_output([sys.executable, workspace.path / "search.py"], text=True)
    assert "A loaf stays fresh" in output.splitlines()[1]


def test_the_server_has_every_kernel_and_nothing_falls_back(
    workspace, server_url, stoker_json, tmp_path
):
    report = stoker_json(
        *("compile", workspace.built / "minilm.capture", "--arch", "sm_80,sm_90"),
        *("-o", tmp_path / "minilm.stk", "--cache", server_url, "--no-local-store"),
    )
    assert (report["compiled"], report["fallback_ops"]) == (0, [])
    assert (tmp_path / "minilm.stk").read_bytes() == (workspace.built / "minilm.stk").read_bytes()


def test_a_residual_add_and_its_layer_norm_are_one_kernel(workspace, stoker_json):
    kernels = stoker_json("inspect", workspace.built / "minilm.stk")["kernels"]
    norms = [kernel for kernel in kernels if "aten.layer_norm.default" in kernel["operators"]]
    assert all("aten.add.Tensor" in kernel["operators"] for kernel in norms)
    # One for the embeddings, and two for each layer: none takes a second launch.
    assert sum(kernel["launches"] for kernel in norms) == 1 + 2 * 6


def test_six_layers_need_no_more_kernels_than_two(workspace, create, stoker_json, tmp_path):
    module = create()
    del module.bert.encoder.layer[2:]
    inputs = {"input_ids": "i64[batch, seq]", "attention_mask": "i64[batch, seq]"}
    capture(
        module, Declaration.parse(inputs, {"batch": "1..64", "seq": "1..512"}), tmp_path / "two"
    )
    two, six = (
        stoker_json(
            "compile", model, "--arch", "sm_90", "-o", tmp_path / "m.stk", "--no-local-store"
        )
        for model in (tmp_path / "two", workspace.built / "minilm.capture")
    )
    assert six["launches"] > two["launches"]
    assert six["kernels"] <= two["kernels"]
