"""`stoker explain` and `stoker compile --explain` name what changed, and nothing that follows."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import harness
import pytest
import torch
from cache_server.processes import Stoker
from torch.export import Dim

SOURCE = """\
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(8, 8) for _ in range(3))
        self.head = torch.nn.Linear(8, 2)
        self.register_buffer("scale", torch.ones(8), persistent=False)

    def forward(self, tokens, other):
        hidden = tokens * self.scale
        for layer in self.layers:
            hidden = layer(hidden).relu()
        hidden = hidden + 123
        hidden = hidden.cos()
        hidden = hidden - other
        return self.head(hidden).softmax(-1)
"""


class Builder:
    def __init__(self, folder):
        self.folder = folder
        self.archives = {}

    def export(self, *edit, limit=64):
        """The model with one text replaced by another."""
        if (edit, limit) not in self.archives:
            assert not edit or edit[0] in SOURCE
            names = {"torch": torch, "__name__": __name__}
            exec(compile(SOURCE.replace(*edit or ("", "")), "model.py", "exec"), names)
            module, sizes = names["Model"](), {0: Dim("batch", max=limit)}
            args = torch.ones(4, 8), torch.ones(4, 8)
            folder = self.folder / str(len(self.archives))
            _, archive = harness.export(module, folder, args, dynamic_shapes=(sizes, sizes))
            self.archives[edit, limit] = archive
        return self.archives[edit, limit]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("models")).export


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path / "store"))
    return tmp_path / "store"


def build(archive, bundle, *flags, arch="sm_90"):
    return harness.compile_archives([archive], bundle, "--explain", *flags, arch=arch)


def explain(before="a.stk", after="b.stk"):
    return json.loads(harness.run_stoker("explain", before, after, "--json").stdout)


def told(report):
    return [(d["kind"], d["location"], d["message"], d["count"]) for d in report["differences"]]


EDITS = {
    "an activation in every layer": (
        (".relu()", ".tanh()"),
        [("operator", "model.py:11", "aten.relu.default -> aten.tanh.default", 3)],
    ),
    "a number": (
        ("123", "1234"),
        [
            (
                "operator",
                "model.py:12",
                "aten.add.Tensor(other=123) -> aten.add.Tensor(other=1234)",
                1,
            )
        ],
    ),
    "an inserted operator, like its neighbour": (
        ("+ 123\n", "+ 123\n        hidden = hidden + other\n"),
        [("operator", "model.py:13", "added aten.add.Tensor", 1)],
    ),
    "another layer": (
        ("range(3)", "range(4)"),
        [("operator", "model.py:11", "added aten.linear.default, aten.relu.default", 1)],
    ),
    "another operand": (
        ("hidden - other", "hidden - tokens"),
        [("operator", "model.py:14", "aten.sub.Tensor reads tokens in place of other", 1)],
    ),
    "a weight's shape": (
        ("Linear(8, 2)", "Linear(8, 5)"),
        [
            ("weight", "model.py:15", "head.weight: float32[2, 8] -> float32[5, 8]", 1),
            ("weight", "model.py:15", "head.bias: float32[2] -> float32[5]", 1),
        ],
    ),
    "a constant": (
        ("torch.ones(8)", "torch.zeros(8)"),
        [("constant", "model.py:9", "other values in a float32[8]", 1)],
    ),
    "the nesting of the result": (
        ("softmax(-1)", "softmax(-1),"),
        [("signature", "", "the results are named or nested differently", 1)],
    ),
}


@pytest.mark.parametrize(("edit", "expected"), EDITS.values(), ids=EDITS)
def test_an_edit_is_named_with_its_line(export, edit, expected):
    first = build(export(), "a.stk")
    assert first["explanation"] == {"missed_keys": 1, "nearest_key": None, "differences": []}
    second = build(export(*edit), "b.stk")
    assert second["explanation"]["nearest_key"] == first["model_keys"][0]
    assert told(second["explanation"]) == expected

    report = explain()
    assert told(report) == expected
    assert (report["kernels"], report["reused"]) == (second["kernels"], second["cache_hits"])


def test_a_removed_operator(export):
    build(export(), "a.stk")
    second = build(export("        hidden = hidden.cos()\n", ""), "b.stk")
    assert told(explain()) == [("operator", "model.py:13", "removed aten.cos.default", 1)]
    # The cache has no lines, so the operator is placed by its neighbour.
    assert told(second["explanation"]) == [
        ("operator", "model.py:12", "removed aten.cos.default, after aten.add.Tensor", 1)
    ]
    assert harness.run_stoker("explain", "a.stk", "b.stk").stdout == (
        "From a.stk to b.stk:\n"
        "  operator  model.py:13: removed aten.cos.default\n"
        f"{second['cache_hits']} of {second['kernels']} kernels reused.\n"
    )


def test_a_guard_a_hot_shape_and_an_architecture(export):
    build(export(), "a.stk")
    size = "tokens.size(0)"
    for archive, flags, arch, expected in [
        (export(limit=99), [], "90", ("guard", "", f"{size} in 0..64 -> {size} in 0..99", 1)),
        (
            export(),
            [f"--hot-shape={size}=4"],
            "90",
            ("option", "", f"added --hot-shape {size}=4", 1),
        ),
        (export(), [], "80", ("architecture", "", "sm_90 -> sm_80", 1)),
    ]:
        assert told(build(archive, "b.stk", *flags, arch=arch)["explanation"]) == [expected]
        assert told(explain()) == [expected]


def test_another_nvrtc(export, tmp_path, monkeypatch):
    build(export(), "a.stk")
    installed = Path(sys.prefix) / "lib"
    os.symlink(installed / "libnvrtc-builtins.so.13.0", "libnvrtc-builtins.so.13.0")
    library = bytearray((installed / "libnvrtc.so.13").read_bytes())
    library[library.index(b"\x03\0\0\0GNU\0") + 8] ^= 1  # in the build ID
    Path("libnvrtc.so.13").write_bytes(library)
    monkeypatch.setenv("STOKER_NVRTC", str(tmp_path / "libnvrtc.so.13"))
    ((kind, _, message, _),) = told(build(export(), "b.stk")["explanation"])
    assert kind == "tool" and message.startswith("another build of NVRTC: ")

    os.rename("libnvrtc-builtins.so.13.0", "libnvrtc-builtins.so.13.2")
    build(export(), "b.stk")
    assert told(explain()) == [("tool", "", "CUDA 13.0 -> CUDA 13.2", 1)]


def test_a_hit_and_other_names(export):
    build(export(), "a.stk")
    assert explain("a.stk", "a.stk")["identical"]
    hit = build(export("head", "classifier"), "b.stk")
    assert hit["explanation"] == {"missed_keys": 0, "nearest_key": None, "differences": []}
    kernels = hit["kernels"]
    assert explain() == {
        "identical": False,
        "differences": [],
        "kernels": kernels,
        "reused": kernels,
    }


def test_the_nearest_is_taken_and_its_names_are_not_shown(export):
    nearest = build(export("tokens", "secret"), "a.stk")
    build(export(".relu()", ".tanh()"), "later.stk")
    explanation = build(export(), "b.stk")["explanation"]
    assert explanation["nearest_key"] == nearest["model_keys"][0]
    assert told(explanation) == [("signature", "", "input #0 is now called tokens", 1)]
    assert told(explain()) == [("signature", "", "input secret is now called tokens", 1)]


def test_entries_hold_no_names_and_no_lines(export, store):
    build(export(), "a.stk")
    contents = subprocess.check_output(["zstd", "-dc", *store.glob("blobs/*/*")])
    assert b"stoker key parts" in contents
    for private in b"tokens", b"layers.0", b"model.py":
        assert private not in contents


def test_an_edit_in_a_branch_after_a_size_that_depends_on_data(tmp_path):
    def model(function):
        return lambda x: torch.cond(x.nonzero().sum() > 0, lambda y: y.sin(), function, [x])

    for name, function in ("a", lambda y: y.cos()), ("b", lambda y: y.exp()):
        archive = harness.export(model(function), tmp_path / name, [torch.ones(4)])[1]
        explanation = build(archive, f"{name}.stk")["explanation"]
    for report in explanation, explain():
        ((kind, _, message, _),) = told(report)
        assert (kind, message) == ("operator", "aten.cos.default -> aten.exp.default")


def test_variants_correspond_by_their_inputs_in_a_release_too(tmp_path):
    def archive(function, size):
        folder = tmp_path / f"{function.__name__}{size}"
        return harness.export(function, folder, [torch.ones(size)])[1]

    harness.compile_archives([archive(torch.sin, size) for size in (4, 8)], "a.stk")
    harness.compile_archives([archive(torch.cos, size) for size in (2, 8, 4)], "b.stk")
    with Stoker(tmp_path / "server") as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_CACHE_URL", server.url)
        harness.run_stoker("push", "search:v1", "a.stk")
        report = explain("stoker://search:v1/a")
    assert [message for _, _, message, _ in told(report)] == [
        "added a variant for args_0: float32[2]",
        "aten.sin.default -> aten.cos.default",
    ]


def test_a_server_alone_explains_a_miss(export, tmp_path):
    with Stoker(tmp_path / "server") as server:
        flags = "--arch", "90", "--no-local-store", "--cache", server.url, "--explain"
        first = harness.run_stoker("compile", export(), "-o", "a.stk", *flags)
        assert "no similar model was found" in first.stdout
        second = harness.run_stoker("compile", export("123", "1234"), "-o", "b.stk", *flags)
    assert "on the server:\n  operator  model.py:12: aten.add.Tensor(other=123) ->" in second.stdout
    assert "warning" not in second.stderr


def test_a_broken_cache_changes_nothing_but_the_explanation(export, store):
    harness.compile_archives([export()], "plain.stk", "--no-local-store")
    build(export("123", "1234"), "a.stk")
    for blob in store.glob("blobs/*/*"):
        blob.write_bytes(blob.read_bytes()[:-1])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = harness.run_stoker(
            "compile", export(), "--arch", "90", "-o", "b.stk", "--cache", url, "--explain"
        )
    assert result.stderr.count("warning") == 1
    assert "no similar model was found" in result.stdout
    assert Path("b.stk").read_bytes() == Path("plain.stk").read_bytes()
