import json
import zipfile

import pytest
import torch
from compiler.capture.python.one_input import Function
from torch import nn
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

from stoker_capture import CaptureError, Declaration, capture


def read(path, name):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(f"{path.stem}/{name}"))


@pytest.fixture
def variants(tmp_path):
    def run(function, x="f32[batch, 3]", **dims):
        declaration = Declaration.parse({"x": x}, dims or {"batch": "1..64"})
        paths = capture(Function(function), declaration, tmp_path)
        return [read(path, "models/model.json") for path in paths]

    return run


def operators(program):
    nodes = program["graph_module"]["graph"]["nodes"]
    return [node["target"].removeprefix("torch.ops.aten.") for node in nodes]


def tensor_sizes(program, name):
    sizes = program["graph_module"]["graph"]["tensor_values"][name]["sizes"]
    return [size.get("as_int") for size in sizes]


def chosen(programs, *shape):
    """The first program whose fixed sizes and guards accept `shape`, as the runtime would pick."""
    scope = {**SYMPY_INTERP, "L": {"x": torch.empty(shape)}}
    for program in programs:
        sizes = zip(tensor_sizes(program, "x"), shape, strict=True)
        if all(fixed in (None, size) for fixed, size in sizes):
            if all(eval(guard, scope) for guard in program["guards_code"]):
                return program
    raise AssertionError(f"no variant accepts {shape}")


def test_a_model_without_branches_is_one_program_for_the_whole_range(variants):
    (program,) = variants(lambda x: x.relu())
    assert list(program["range_constraints"].values()) == [{"min_val": 1, "max_val": 64}]
    assert program["guards_code"] == []


def test_a_dimension_that_is_no_axis_keeps_its_range(variants):
    programs = variants(lambda x: x * 2 if x.shape[0] == 2 else x + 1, "f32[2*n]", n="1..4")
    assert operators(chosen(programs, 2)) == ["mul.Tensor"]
    (program,) = variants(torch.relu, "f32[n+8]", n="1..4")
    assert {"min_val": 1, "max_val": 4} in program["range_constraints"].values()


def test_a_branch_on_size_one_gets_its_own_variant(variants):
    programs = variants(lambda x: x * 2 if x.shape[0] == 1 else x + 100)
    assert operators(chosen(programs, 1, 3)) == ["mul.Tensor"]
    assert operators(chosen(programs, 2, 3)) == ["add.Tensor"]
    assert list(programs[0]["range_constraints"].values()) == [{"min_val": 1, "max_val": 64}]


@pytest.mark.parametrize(
    "condition", [lambda n: n > 64, lambda n: n % 2 == 0, lambda n: n == 77, lambda n: n <= 2]
)
def test_every_size_takes_the_branch_that_eager_takes(variants, condition):
    programs = variants(lambda x: x.sin() if condition(x.shape[0]) else x.cos(), batch="1..100")
    for size in range(1, 101):
        expected = "sin.default" if condition(size) else "cos.default"
        assert operators(chosen(programs, size, 3)) == [expected]


def test_a_guard_on_a_derived_size_is_kept(variants):
    programs = variants(lambda x: x.sin() if x.shape[0] > 9 else x.cos(), "f32[2*N+1]", N="1..20")
    for size in range(3, 42, 2):
        assert operators(chosen(programs, size)) == ["sin.default" if size > 9 else "cos.default"]


def test_one_bad_corner_of_wide_ranges_is_found(variants):
    programs = variants(
        lambda x: x.sin() if x.shape[0] + x.shape[1] > 199_990 else x.cos(),
        "f32[a, b, 0]",
        a="2..100000",
        b="2..100000",
    )
    assert operators(chosen(programs, 100_000, 100_000, 0)) == ["sin.default"]


@pytest.mark.parametrize(
    ("function", "size", "rank"),
    [
        (lambda x: x.squeeze(), 1, 1),
        (lambda x: x.squeeze(), 2, 2),
        (lambda x: x[::4].squeeze(0), 3, 1),
        (lambda x: x[::4].squeeze(0), 5, 2),
    ],
)
def test_squeeze_drops_a_dynamic_axis_where_eager_does(variants, function, size, rank):
    program = chosen(variants(function), size, 3)
    assert len(tensor_sizes(program, "squeeze")) == rank


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + 1 if x.sum() > 0 else x, "torch.cond"),
        (lambda x: sum(x[i] for i in range(x.shape[0])), "too many sizes"),
        (lambda x: x + torch.ones(40, 3)[: x.shape[0]], "At batch=64"),
    ],
)
def test_a_refusal_names_the_line(variants, function, message):
    with pytest.raises(CaptureError, match=message) as refusal:
        variants(function)
    assert f"test_variants.py:{function.__code__.co_firstlineno}:" in str(refusal.value)


def test_torch_cond_is_captured(variants):
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: y[None].squeeze(0).sin(), lambda y: y.cos(), (x,))

    assert "torch.ops.higher_order.cond" in operators(variants(function)[0])


def test_inputs_bind_by_name(tmp_path):
    class Subtract(nn.Module):
        def forward(self, z, unused=None, a=None):
            return z - a

    declaration = Declaration.parse({"a": "f32[n, 1]", "z": "f32[n, 2*n]"}, {"n": "2..8"})
    (path,) = capture(Subtract(), declaration, tmp_path, "//:m")
    (node,) = read(path, "models/model.json")["graph_module"]["graph"]["nodes"]
    assert [x["arg"]["as_tensor"]["name"] for x in node["inputs"]] == ["z", "a"]
    assert read(path, "extra/stoker.json") == {
        "target": "//:m",
        "dims": {"a": ["n", None], "z": ["n", "2*n"]},
        "writes": {},
    }
    with pytest.raises(CaptureError, match="inputs has q, z, but Subtract.forward.. takes z, unus"):
        capture(Subtract(), Declaration.parse({"z": "f32[]", "q": "f32[]"}, {}), tmp_path)


def test_the_arguments_that_a_custom_operator_writes_are_listed(tmp_path):
    @torch.library.custom_op("capture_test::add_into", mutates_args=["total"])
    def add_into(total: torch.Tensor, x: torch.Tensor) -> None:
        total += x

    def function(x):
        total = torch.zeros_like(x)
        add_into(total, x)
        return total

    (path,) = capture(Function(function), Declaration.parse({"x": "f32[3]"}, {}), tmp_path)
    assert read(path, "extra/stoker.json")["writes"] == {"capture_test.add_into.default": ["total"]}


def test_an_archive_holds_constants_and_ties_but_no_weights(tmp_path):
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = nn.Linear(3, 3), nn.Linear(3, 3)
            self.b.weight = self.a.weight
            self.table = torch.arange(3.0)

        def forward(self, x):
            return self.b(self.a(x)) + self.table

    declaration = Declaration.parse({"x": "f32[3]"}, {})
    (first,), (second,) = (capture(Tied(), declaration, tmp_path / name) for name in "ab")
    assert first.read_bytes() == second.read_bytes()
    assert __file__.encode() not in first.read_bytes()
    config = read(first, "data/weights/model_weights_config.json")["config"]
    assert config["a.weight"]["path_name"] == config["b.weight"]["path_name"]
    assert config["a.bias"]["path_name"] != config["b.bias"]["path_name"]
    with zipfile.ZipFile(first) as archive:
        assert archive.read("0/data/constants/tensor_0") == torch.arange(3.0).numpy().tobytes()
