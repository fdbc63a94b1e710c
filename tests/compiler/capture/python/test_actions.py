"""The Python steps of `stoker_model` and `stoker_model_test`, with the compiler between them."""

import collections
import importlib
import json
import re
import subprocess
import sys
import sysconfig

import pytest
import torch
from harness import compile_archives, run_stoker
from torch import nn

import stoker
from stoker_capture import CaptureError, Declaration, capture
from stoker_capture.__main__ import main


class Nested(nn.Module):
    def forward(self, pair, scale, options, absent=0, mode=None):
        assert (absent, mode) == (None, "mean")
        if pair[1].shape[0] > 8:
            scale = -scale
        total = pair[1][::2] * scale + options["shift"]
        return {"total": total, "rest": (pair[0], total.sum() if options["sum"] else None)}


NESTED = {
    "pair.0": "3",
    "pair.1": "f32[2*n]",
    "scale": "0.5",
    "options.shift": "f32[n]",
    "options.sum": "True",
    "absent": "None",
    "mode": "'mean'",
}


class Branching(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        def choose(flag):
            return torch.cond(flag, lambda y: self.linear(y), lambda y: y.sin() * x.shape[0], (x,))

        return choose(x.sum() > 0), choose(x.sum() <= 0)


class Custom(nn.Module):
    def forward(self, x):
        return torch.ops.actions_test.twice(x + 1)


LIBRARY = """
#include <torch/csrc/inductor/aoti_torch/generated/c_shim_cpu.h>
#include <torch/csrc/stable/library.h>

// Hands its argument to aten::add as both operands, through the stable C interface.
void twice(StableIValue* stack, uint64_t, uint64_t) {
  const auto x = reinterpret_cast<AtenTensorHandle>(stack[0]);
  AtenTensorHandle sum;
  aoti_torch_cpu_add_Tensor(x, x, 1, &sum);
  aoti_torch_delete_tensor_object(x);
  stack[0] = reinterpret_cast<StableIValue>(sum);
}

STABLE_TORCH_LIBRARY(actions_test, m) { m.def("twice(Tensor x) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(actions_test, CPU, m) { m.impl("twice", &twice); }
"""


@pytest.fixture
def act(tmp_path, monkeypatch):
    """Runs an action as the rules do, and returns its exit status."""
    monkeypatch.setitem(sys.modules, "factories", sys.modules[__name__])
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(action, **attributes):
        spec = {
            "target": "//:m",
            "import_roots": [],
            "output": str(tmp_path / "capture"),
            "bundle": str(tmp_path / "m.stk"),
            "stoker": "stoker",
            "device": "sim",
            "exported": None,
            "shapes": [],
            "values": {},
        }
        (tmp_path / "spec.json").write_text(json.dumps(spec | attributes))
        monkeypatch.setattr(sys, "argv", ["stoker_capture", action, str(tmp_path / "spec.json")])
        return main()

    return run


@pytest.fixture
def build_and_test(act, tmp_path, capsys):
    def run(factory, inputs, dims, shapes, *flags):
        model = {"factory": f"factories:{factory}", "inputs": inputs, "dims": dims}
        assert act("capture", **model) == 0
        compile_archives([tmp_path / "capture"], tmp_path / "m.stk", *flags)
        assert act("test", **model, shapes=shapes) == 0
        assert capsys.readouterr().out.count("\nok") >= len(shapes)
        return tmp_path / "m.stk"

    return run


def test_nested_inputs_scalars_related_sizes_and_a_hot_shape(build_and_test):
    shapes = [{"n": 1}, {"n": 3}, {"n": 5}]
    bundle = build_and_test("Nested", NESTED, {"n": "1..8"}, shapes, "--hot-shape", "n=3")
    variants = json.loads(run_stoker("inspect", bundle, "--json").stdout)["variants"]
    assert any(variant["hot_shape"] for variant in variants)

    model = stoker.load(bundle, device="sim")
    options = {"sum": True, "shift": torch.ones(2)}
    arguments = ([3, torch.arange(4.0)], 0.5, options, None, "mean")
    torch.testing.assert_close(model(*arguments), Nested()(*arguments))
    with pytest.raises(stoker.GuardError, match="scale"):
        model([3, torch.arange(4.0)], 0.25, options, None, "mean")
    with pytest.raises(stoker.GuardError, match=r"pair\.1"):
        model([3, torch.arange(6.0)], 0.5, options, None, "mean")


class TakesIntegers(nn.Module):
    def forward(self, x, k, options):
        if not isinstance(k, int):
            return x
        head = x[:k] * k if k < 5 else x[:k].flip(0)
        if k == 1:
            head = head + 100
        return head, torch.arange(options["width"]) + x.shape[0], k


def test_integer_arguments_vary_with_their_dimensions(build_and_test):
    inputs = {"x": "f32[n+8]", "k": "k", "options.width": "2*n+1"}
    shapes = [{"k": k, "n": n} for k, n in [(1, 1), (3, 2), (8, 4)]]
    bundle = build_and_test("TakesIntegers", inputs, {"k": "1..8", "n": "1..4"}, shapes)

    model = stoker.load(bundle, device="sim")
    x = torch.arange(10.0)
    for k in range(1, 9):
        torch.testing.assert_close(model(x, k, {"width": 5}), TakesIntegers()(x, k, {"width": 5}))
    with pytest.raises(stoker.GuardError, match=r'k is 9.*1\.\.8\.\nWiden dims\["k"\]'):
        model(x, 9, {"width": 5})
    with pytest.raises(stoker.GuardError, match=r"options\.width is 7"):
        model(x, 3, {"width": 7})


def test_both_branches_of_torch_cond(build_and_test):
    build_and_test("Branching", {"x": "f32[n, 3]"}, {"n": "1..8"}, [{"n": 1}, {"n": 4}])


def test_a_custom_operator_comes_from_the_library_that_was_loaded(build_and_test, tmp_path):
    library = tmp_path / "libtwice.so"
    command = ["x86_64-conda-linux-gnu-g++", "-xc++", "-std=c++20", "-shared", "-fPIC", "-"]
    for prefix in torch.__path__[0], sysconfig.get_path("data"):  # a wheel's, and conda's
        command += [f"-I{prefix}/include", f"-L{prefix}/lib"]
    command += ["-static-libstdc++", "-ltorch_cpu"]  # The runner may have an older libstdc++.
    subprocess.run([*command, "-o", library], input=LIBRARY, text=True, check=True)
    torch.ops.load_library(library)
    importlib.import_module("torchvision")  # It loads a library that needs Python.
    torch.library.register_fake("actions_test::twice", torch.empty_like)
    build_and_test("Custom", {"x": "f32[n]"}, {"n": "1..8"}, [{"n": 4}])


Point = collections.namedtuple("Point", ["x", "y"])
torch.utils._pytree._register_namedtuple(Point, serialized_type_name="actions_test.Point")


def test_an_exported_program_with_nested_inputs_is_tested(act, tmp_path, capsys):
    class Model(nn.Module):
        def forward(self, points, scale, *, named):
            return points[0].x * scale - points[0].y + named["a"]

    args = ([Point(torch.ones(3), torch.ones(3))], 2)
    shapes = ([Point(None, None)], torch.export.Dim.DYNAMIC(min=2, max=5), {"a": None})
    kwargs = {"named": {"a": torch.ones(1)}}
    program = torch.export.export(Model(), args, kwargs, dynamic_shapes=shapes)
    program.example_inputs = None
    torch.export.save(program, tmp_path / "m.pt2")
    compile_archives([tmp_path / "m.pt2"], tmp_path / "m.stk")
    assert act("test", exported=str(tmp_path / "m.pt2")) == 0
    assert capsys.readouterr().out.count("\nok") > 1


def test_a_fault_of_ours_says_so(act, capsys):
    assert act("capture", factory="factories:Custom", inputs=None, dims={}) == 1
    message = capsys.readouterr().err
    assert message.startswith("//:m: internal error at ")
    assert "a fault in Stoker" in message


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x.0": "f32[]", "x.2": "f32[]"}, "lacks x.1"),
        ({"x.0": "f32[]", "x.key": "f32[]"}, "lacks x.1"),
        ({"x.a": "f32[]", "x.a.b": "f32[]"}, "both x.a and x.a.b"),
        ({"x": "int"}, "For an integer that varies, write a name from dims"),
        ({"x": "(1, 2)"}, 'inputs["x"] is "(1, 2)"'),
    ],
)
def test_a_mistake_in_inputs_is_named(inputs, message, tmp_path):
    with pytest.raises(CaptureError, match=re.escape(message)):
        capture(Custom(), Declaration.parse(inputs, {}), tmp_path)
