"""Foreign, damaged, newer and oversized files get a message, and leave no output."""

import json
import struct
import warnings
import zipfile
from pathlib import Path

import pytest
import torch
from harness import run_stoker
from safetensors.torch import save_file

ARCHIVE = Path(__file__).with_name("archives") / "torch_2_14.pt2"
MODEL = "models/model.json"
CONSTANTS = "data/constants/model_constants_config.json"


def refusal(path):
    result = run_stoker("compile", path, "--arch", "sm_90", "-o", path.parent / "out.stk", status=1)
    assert list(path.parent.iterdir()) == [path]
    assert path.name in result.stderr and "internal error" not in result.stderr
    return result.stderr


def members():
    with zipfile.ZipFile(ARCHIVE) as archive:
        return {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}


def write_zip(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, contents in files.items():
            archive.writestr(f"m/{name}", contents)
    return path


def with_value(member, place, value):
    """The archive's members, with the value at a path such as "a/0/b" replaced."""
    files = members()
    parent = root = json.loads(files[member])
    *steps, last = [int(step) if step.isdigit() else step for step in place.split("/")]
    for step in steps:
        parent = parent[step]
    parent[last] = value(parent[last]) if callable(value) else value
    return files | {member: json.dumps(root)}


def save_torchscript(path):
    with warnings.catch_warnings(action="ignore"):
        torch.jit._trace.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(path)


def save_aotinductor(path):
    write_zip(path, {"data/aotinductor/model/c.wrapper.so": "\x7fELF", "archive_format": "pt2"})


STATE = {"weight": torch.ones(2)}
NOT_WEIGHTS = "needs the model's graph, not its weights"
GO_BACK = "Go back to the PyTorch module"
FOREIGN = {
    "a pickle from torch.save": (lambda path: torch.save(STATE, path), NOT_WEIGHTS),
    "a Python pickle": (
        lambda path: torch.save(STATE, path, _use_new_zipfile_serialization=False),
        NOT_WEIGHTS,
    ),
    "a safetensors file": (lambda path: save_file(STATE, path), NOT_WEIGHTS),
    "an ONNX model": (lambda path: path.write_bytes(b"\x08\x0a\x12\x07pytorch\x3a\x00"), GO_BACK),
    "an AOTInductor package": (save_aotinductor, GO_BACK),
    "a TorchScript archive": (save_torchscript, GO_BACK),
    "an export of PyTorch 2.7 or earlier": (
        lambda path: write_zip(path, {"serialized_exported_program.json": "{}"}),
        "torch.export.save",
    ),
    "a Stoker bundle": (lambda path: path.write_bytes(b"\x89STK\r\n\x1a\n"), "compiled already"),
    "a text file": (lambda path: path.write_text("import torch\n"), "torch.export.save"),
    "empty": (Path.touch, "torch.export.save"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_says_what_a_foreign_file_is(kind, tmp_path):
    save, advice = FOREIGN[kind]
    save(tmp_path / "model.pt2")
    message = refusal(tmp_path / "model.pt2")
    assert f"it is {kind}" in message and advice in message


def test_says_that_an_archive_is_cut_short(tmp_path):
    whole = ARCHIVE.read_bytes()
    # The last few cuts leave the zip file of sample inputs whole.
    for size in [4, 1000, *range(len(whole) - 1, len(whole) - 3000, -500)]:
        (tmp_path / "model.pt2").write_bytes(whole[:size])
        assert "cut short.\nCopy or download it again" in refusal(tmp_path / "model.pt2")


def test_notices_a_changed_constant(tmp_path):
    path = tmp_path / "model.pt2"
    path.write_bytes(
        ARCHIVE.read_bytes().replace(struct.pack("2f", 1, -1), struct.pack("2f", 1, 1))
    )
    assert "data/constants/tensor_1 is damaged" in refusal(path)


def test_refuses_a_member_that_is_there_twice(tmp_path):
    path = write_zip(tmp_path / "model.pt2", members())
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("m/data/constants/tensor_1", bytes(8))
    assert "tensor_1 twice" in refusal(path)


def sizes(*values):
    return [{"as_int": value} for value in values]


GRAPH = "graph_module/graph"
SIGNS = "config/signs/tensor_meta"
IN_SPEC = "graph_module/module_call_graph/0/signature/in_spec"
DAMAGE = {
    "schema 9.20 (PyTorch 2.14": (MODEL, "schema_version/major", 9),
    "schema 8.21 (PyTorch 2.14": (MODEL, "schema_version/minor", 21),
    "null in place of a list": (MODEL, f"{GRAPH}/nodes", None),
    "9223372036854775808 in place of": (MODEL, f"{GRAPH}/nodes/0/inputs/1/arg/as_int", 2**63),
    "string in place of": (MODEL, "range_constraints/u0/max_val", "4"),
    "an object with one member": (MODEL, "graph_module/signature/output_specs/0", {}),
    "list other outputs": (MODEL, f"{GRAPH}/outputs", lambda outputs: outputs[:2]),
    "_operator.iadd: this Python function": (MODEL, f"{GRAPH}/nodes/0/target", "_operator.iadd"),
    "not the size of an input": (MODEL, "guards_code/0", "L['other'].size()[0] == 1"),
    "two types for the tensor signs": (CONSTANTS, f"{SIGNS}/dtype", 4),
    "shorter than its tensor": (CONSTANTS, f"{SIGNS}/strides", sizes(2)),
    "negative size": (CONSTANTS, f"{SIGNS}/sizes", sizes(0, -1)),
    "a pickle, which Stoker never loads": (CONSTANTS, "config/signs/use_pickle", True),
    # The limits in docs/limits.md.
    "more than 256 levels": (MODEL, "opset_version", json.loads("[" * 256 + "]" * 256)),
    "more than 64 dimensions": (MODEL, f"{GRAPH}/tensor_values/ids/sizes", sizes(1) * 65),
    "more than 8 GiB": (CONSTANTS, f"{SIGNS}/sizes", sizes(2**31)),
    "longer than 4,096 bytes": (MODEL, IN_SPEC, lambda spec: spec.replace("pair", "p" * 4096)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_refuses_what_it_could_misread(message, tmp_path):
    assert message in refusal(write_zip(tmp_path / "model.pt2", with_value(*DAMAGE[message])))


def test_refuses_a_newer_archive(tmp_path):
    path = write_zip(tmp_path / "model.pt2", members() | {"archive_version": "1"})
    assert 'archive version "1", but this Stoker reads version 0' in refusal(path)


@pytest.mark.parametrize(
    ("member", "message"),
    [(MODEL, "larger than 1 GiB."), ("data/constants/tensor_1", "compressed more than 100 times")],
)
def test_refuses_a_huge_member_before_reading_it(member, message, tmp_path):
    path = write_zip(tmp_path / "model.pt2", members(), zipfile.ZIP_DEFLATED)
    data = bytearray(path.read_bytes())
    size_before_name = 22  # in the zip file's directory
    struct.pack_into("<I", data, data.rindex(f"m/{member}".encode()) - size_before_name, 2**30 + 1)
    path.write_bytes(data)
    assert message in refusal(path)


def test_limits_the_expansion_of_a_constant(tmp_path):
    expanded = {"sizes": sizes(2**28 + 1), "strides": sizes(0)}
    files = with_value(CONSTANTS, SIGNS, lambda meta: meta | expanded)
    files[MODEL] = with_value(
        MODEL, f"{GRAPH}/tensor_values/b_signs", lambda meta: meta | expanded
    )[MODEL]
    assert "expanded to more than 1 GiB" in refusal(write_zip(tmp_path / "model.pt2", files))


def test_limits_the_number_of_symbols(tmp_path):
    model = json.loads(members()[MODEL])
    graph = model["graph_module"]["graph"]
    for n in range(10_000):
        graph["sym_int_values"][f"n{n}"] = {"as_expr": {"expr_str": f"u{n + 1}"}}
        output = {"as_sym_int": {"as_name": f"n{n}"}}
        node = {"target": "torch.ops.aten.item.default", "inputs": [], "metadata": {}}
        graph["nodes"].append(node | {"outputs": [output]})
    path = write_zip(tmp_path / "model.pt2", members() | {MODEL: json.dumps(model)})
    assert "more than 10,000 symbolic sizes" in refusal(path)
