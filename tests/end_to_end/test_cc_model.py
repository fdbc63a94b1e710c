"""C++ models through the Bazel rule, on a machine that has no Python for it."""

import harness
import pytest
import torch
from safetensors.torch import load_file

import stoker

NO_PYTHON = "--repo_env=STOKER_PYTHON=/bin/false"


@pytest.fixture(scope="module")
def workspace(new_workspace):
    workspace = new_workspace("cc_model")
    workspace.edit(".bazelrc", "--compilation_mode=opt", NO_PYTHON)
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


def test_jit_works_with_an_installed_stoker(workspace):
    assert "[100, 3] adds up to 600\nprograms: 1\n" in workspace.bazel("run", "//:jit")


@pytest.mark.parametrize(
    ("attributes", "messages"),
    [
        (
            'dims = {"n": "1..100000"}, inputs = {"x": "f32[n, 6]"}',
            ["//:bad: size(0) on the input x", "100000 shapes", "Use sym_size()"],
        ),
        ('inputs = {"y": "f32[1, 6]"}', ["inputs has (y), but stoker_model() names (x)"]),
        (
            'dims = {"n": "6..7"}, inputs = {"x": "f32[1, n]"}',
            ["//:bad: at n=7: shape '[1, 3, 2]' is invalid"],
        ),
        ('inputs = {"x": "f32[1, 6]"}, flags = {"a": ["1"]}', ["`flags` goes with `factory`"]),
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
