"""The encoder example, built by sandboxed Bazel actions that share a server."""

import re
import socket
from types import SimpleNamespace

import pytest

ARCHITECTURES = 2


def build(workspace, url):
    log = workspace.bazel(
        "build", "//:encoder", f"--@stoker//:cache={url}", "--spawn_strategy=sandboxed"
    )
    summary = re.search(r"(\d+) kernels?, (\d+) compiled, (\d+) from cache", log)
    return SimpleNamespace(
        log=log,
        counts=summary and tuple(map(int, summary.groups())),
        bundle=(workspace.built / "encoder.stk").read_bytes(),
        weights=(workspace.built / "encoder.safetensors").read_bytes(),
    )


@pytest.fixture(scope="module")
def first(new_workspace):
    return new_workspace("encoder")


@pytest.fixture(scope="module")
def cold(first, server_url):
    return build(first, server_url)


@pytest.fixture(scope="module")
def second(new_workspace):
    return new_workspace("encoder")


@pytest.fixture
def edit(first, cold):
    original = (first.path / "encoder.py").read_text()
    yield lambda old, new: first.edit("encoder.py", old, new)
    first.write("encoder.py", original)


def test_a_cold_build_compiles_every_kernel_and_matches_eager(first, cold, server_url):
    kernels, compiled, hits = cold.counts
    assert (compiled, hits) == (kernels, 0)
    log = first.bazel("test", "//:encoder_test", f"--@stoker//:cache={server_url}")
    for shape in ("batch=1, seq=1", "batch=64, seq=7", "batch=3, seq=512"):
        assert f"ok  {shape}:" in log


def test_another_workspace_compiles_nothing_and_gets_the_same_bytes(second, cold, server_url):
    hit = build(second, server_url)
    assert hit.counts == (cold.counts[0], 0, cold.counts[0])
    assert hit.bundle == cold.bundle


def test_a_cold_build_at_another_path_gives_the_same_bytes(second, cold):
    alone = build(second, "")
    assert alone.counts == cold.counts
    assert alone.bundle == cold.bundle


@pytest.mark.parametrize("stalled", [False, True], ids=["down", "stalled"])
def test_a_broken_server_costs_one_warning(second, cold, stalled):
    with socket.create_server(("127.0.0.1", 0)) if stalled else socket.socket() as broken:
        if not stalled:
            broken.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{broken.getsockname()[1]}"
        result = build(second, f"http://{address}")
    (warning,) = (line for line in result.log.splitlines() if "warning" in line)
    assert address in warning
    assert result.counts == cold.counts
    assert result.bundle == cold.bundle


def test_new_weights_do_not_even_run_the_compiler(first, cold, edit, server_url):
    edit("return Encoder()", "nn.Linear(1, 1)  # Moves the generator on.\n    return Encoder()")
    retrained = build(first, server_url)
    assert retrained.weights != cold.weights
    assert retrained.counts is None
    assert retrained.bundle == cold.bundle


def test_a_comment_compiles_nothing(first, edit, server_url):
    edit("class Layer", "# Every line below has moved.\nclass Layer")
    assert build(first, server_url).counts[1] == 0


def test_a_new_activation_compiles_only_its_kernels(first, edit, server_url, stoker_json):
    edit("functional.gelu", "functional.silu")
    _, compiled, hits = build(first, server_url).counts
    kernels = stoker_json("inspect", first.built / "encoder.stk")["kernels"]
    touched = [kernel for kernel in kernels if "aten.silu.default" in kernel["operators"]]
    assert compiled == len(touched) * ARCHITECTURES
    assert 0 < compiled < hits
