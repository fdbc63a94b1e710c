"""stoker.load, on bundles that `stoker compile` builds."""

import copy
import subprocess
import sys

import pytest
import torch
from harness import Function
from safetensors.torch import save_file
from torch import nn
from torch.fx.experimental import proxy_tensor
from transformers.modeling_outputs import BaseModelOutput

import stoker


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundles")

    def build(module, *args, **kwargs):
        exported = directory / f"{type(module).__name__}.pt2"
        torch.export.save(torch.export.export(module, args, kwargs), exported)
        bundle = exported.with_suffix(".stk")
        subprocess.run(["stoker", "compile", exported, "--arch", "sm_80", "-o", bundle], check=True)
        return bundle

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_CACHE_DIR", str(directory / "store"))
        yield build


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor([2.0, 3.0]))

    def forward(self, pair, extras, factor=1, *, mode=None):
        total = (pair[0] - pair[1] + extras["a"] - 2 * extras["b"]) * self.scale * factor
        return {"total": total, "rest": (pair[0] + 1, None, 7)}


A, B = torch.tensor([1.0, 2.0]), torch.tensor([10.0, 20.0])


@pytest.fixture(scope="module")
def nested(build):
    return build(Nested(), (A, B), {"a": A.clone(), "b": B.clone()}, factor=3, mode=None)


@pytest.fixture(scope="module")
def model(nested):
    return stoker.load(nested, weights=Nested().state_dict(), device="sim")


def test_arguments_bind_by_position_and_name(model):
    expected = Nested()((A, B), {"a": B, "b": A}, 3)
    by_position = model((A, B), {"a": B, "b": A}, factor=3, mode=None)
    by_name = model(mode=None, factor=3, extras={"b": A, "a": B}, pair=[A, B])
    for output in (by_position, by_name):
        assert output.keys() == expected.keys()
        assert torch.equal(output["total"], expected["total"])
        assert torch.equal(output["rest"][0], A + 1)
        assert output["rest"][1:] == (None, 7)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pair": (A,)}, "pair is a tuple of 1"),
        ({"pair": (A, [1.0, 2.0])}, r"pair\.1 is a list"),
        ({"pair": (A, B.double())}, r"pair\.1 is float64\[2\]"),
        ({"extras": {"a": A, "c": B}}, r"keys \['a', 'c'\]"),
        ({"factor": 4}, "factor is 4"),
        ({"other": A}, 'input "other" is unknown'),
    ],
)
def test_a_wrong_argument_is_refused_by_name(model, changes, message):
    good = {"pair": (A, B), "extras": {"a": A, "b": B}, "factor": 3, "mode": None}
    with pytest.raises(stoker.GuardError, match=message):
        model(**good | changes)


def test_a_wrong_call_is_refused(model):
    with pytest.raises(stoker.GuardError, match='"extras" is missing'):
        model((A, B))
    with pytest.raises(stoker.GuardError, match='"pair" was given twice'):
        model((A, B), pair=(A, B))
    with pytest.raises(stoker.GuardError, match=r"takes \(pair, extras, \*, factor, mode\)"):
        model((A, B), {"a": A, "b": B}, 3)
    with pytest.raises(TypeError, match="load it again"):
        copy.copy(model)


def test_gradients_are_refused_unless_they_are_off(model):
    def call():
        return model((A.clone().requires_grad_(), B), {"a": A, "b": B}, factor=3, mode=None)

    with pytest.raises(stoker.Error, match=r"pair\.0 requires a gradient"):
        call()
    for scope in (torch.no_grad, torch.inference_mode):
        with scope():
            assert call()["total"].tolist() == [-168, -504]


def test_weights_come_from_either_kind_of_file(nested, tmp_path):
    save_file({"scale": torch.tensor([1.0, -1.0])}, tmp_path / "w.safetensors")
    for weights, expected in [
        (tmp_path / "w.safetensors", [-84, 168]),
        (nested.with_suffix(".pt2"), [-168, -504]),
    ]:
        model = stoker.load(nested, weights=weights, device="sim")
        assert model((A, B), {"a": A, "b": B}, factor=3, mode=None)["total"].tolist() == expected


def test_load_errors_are_stokers(nested, tmp_path):
    with pytest.raises(stoker.Error, match=r"^Nested: weights are missing: scale") as caught:
        stoker.load(nested, device="sim")
    assert not isinstance(caught.value, stoker.GuardError)
    with pytest.raises(stoker.Error, match=r"absent\.stk"):
        stoker.load(tmp_path / "absent.stk", device="sim")
    with pytest.raises(stoker.Error, match=r"absent\.so"):
        stoker.load(nested, device="sim", libraries=[tmp_path / "absent.so"])


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(2))

    def forward(self, x):
        self.total.add_(x)
        return self.total * 2


def test_state_lasts_until_it_is_reset(build):
    model = stoker.load(build(Counter(), A), weights=Counter().state_dict(), device="sim")
    assert [model(A).tolist(), model(A).tolist()] == [[4, 6], [6, 10]]
    model.reset_state()
    assert model(A).tolist() == [4, 6]
    model.check()


@pytest.mark.parametrize("tracer", ["export", "stoker.compile"])
def test_a_model_that_is_freed_during_a_trace_stays_out_of_it(
    tracer, nested, native_calls, monkeypatch
):
    held = [stoker.load(nested, weights=Nested().state_dict(), device="sim")]
    sine = torch.ops.aten.sin.default
    record = proxy_tensor.maybe_handle_decomp

    def free_and_record(recorder, operator, *arguments):
        if operator is sine:
            with recorder:
                held.clear()
        return record(recorder, operator, *arguments)

    monkeypatch.setattr(proxy_tensor, "maybe_handle_decomp", free_and_record)
    if tracer == "export":
        graph = torch.export.export(Function(torch.sin), (A,)).graph
        assert [node.target for node in graph.nodes if node.op == "call_function"] == [sine]
    else:
        torch.testing.assert_close(stoker.compile(lambda x: x.sin(), "sim")(A), A.sin())
    assert "unload" in native_calls and not held


def test_it_runs_between_the_graphs_of_a_compiled_function(build, front_end):
    model = stoker.load(build(Counter(), A), weights=Counter().state_dict(), device="sim")
    fast = front_end(lambda x: model(x * 2) + 1)
    assert [fast(A).tolist(), fast(A).tolist()] == [[7, 11], [11, 19]]
    with pytest.raises(stoker.Error, match="cannot be part of an exported one"):
        torch.export.export(Function(model), (A,))


class Encoder(nn.Module):
    def forward(self, x):
        return BaseModelOutput(last_hidden_state=x * 2)


def test_a_hugging_face_output_needs_no_import(build):
    script = (
        "import sys, stoker, torch\n"
        "output = stoker.load(sys.argv[1], device='sim')(torch.ones(2))\n"
        "print(type(output).__name__, output.last_hidden_state.tolist())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, build(Encoder(), A)], text=True
    )
    assert printed == "BaseModelOutput [2.0, 2.0]\n"
