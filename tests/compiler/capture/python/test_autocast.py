import re
import sysconfig
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from compiler.capture.python.one_input import Function
from models.checking import Case, check
from torch import nn

from stoker_capture import CaptureError, Declaration, capture, remember_autocast_requests
from stoker_capture.autocast_rules import Policy, find_operator, policies
from stoker_capture.eager import flatten, run_eager
from stoker_capture.export import export_at

HALF, BFLOAT, FLOAT = torch.float16, torch.bfloat16, torch.float32
DECLARATION = Declaration.parse({"x": "f32[n, 4]"}, {"n": "4..8"})


def in_region(function):
    def run(x):
        with torch.autocast("cuda"):
            return function(x)

    return run


def assert_gives(function, *dtypes):
    """Both the eager reference, and the captured graph when it is run with no autocast."""
    x = torch.rand(4, 4, generator=torch.manual_seed(0))
    expected = run_eager(Function(function), {"x": x})
    assert tuple(tensor.dtype for tensor in expected.values()) == dtypes
    program = export_at(Function(function), DECLARATION, {"n": 6}).program
    assert "autocast" not in str([node.target for node in program.graph.nodes])
    torch.testing.assert_close(flatten(program.module()(x)), expected, rtol=0, atol=0)


def test_the_operator_lists_are_those_of_the_header():
    folders = [Path(torch.__file__).parent / "include", Path(sysconfig.get_path("data"), "include")]
    header = next(p for f in folders if (p := f / "ATen/autocast_mode.h").exists()).read_text()
    macros = dict(re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)+.*)", header))
    del macros["DEPRECATED_AUTOCAST_BACKENDS"]
    listed = {
        Policy.FP32_APPEND_DTYPE: re.findall(
            r'"(.+)"', macros.pop("DIFFERENT_REDISPATCH_SIGNATURE")
        )
    }
    for name, body in macros.items():
        listed[Policy[name]] = [op.replace(", ", ".") for op in re.findall(r"_\((.+)\)", body)]
    # Overloads for named dimensions are refused, and export has no such tensors.
    expected = {
        find_operator(name): policy
        for policy, names in listed.items()
        for name in names
        if not re.search(r"\..*name", name)
    }
    assert {op: p for op, p in policies().items() if not op.name().endswith(".vec")} == expected


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x @ x.T, HALF),
        (lambda x: torch.einsum("ab,cb->ac", x, x.bfloat16()), HALF),
        (lambda x: x.double() @ x.double().T, torch.float64),
        (lambda x: x.half().exp(), FLOAT),
        (lambda x: x.half() ** 2, FLOAT),
        (lambda x: F.layer_norm(x.half(), [4]), FLOAT),
        (lambda x: F.interpolate(x.half()[None, None], scale_factor=2), FLOAT),
        (lambda x: x.half().softmax(1), FLOAT),
        (lambda x: x.half().softmax(1, HALF), HALF),
        (lambda x: x.half().sum(), FLOAT),
        (lambda x: x.half().sum(0, dtype=BFLOAT), BFLOAT),
        (lambda x: (x > 0.5).sum(), torch.int64),
        (lambda x: torch.ops.aten.norm.Scalar(x.half()), FLOAT),
        (lambda x: torch.ops.aten.norm.ScalarOpt_dim(x.half(), 1, [1]), FLOAT),
        (lambda x: x[0].half().dot(x[1]), FLOAT),
        (lambda x: x[0].half().dot(x[1].half()), HALF),
        (lambda x: x.half().relu().view(-1).unsqueeze_(0).mean(), HALF),
        (lambda x: x.half().exp_(), HALF),
        (lambda x: x.half()[x > 0.5] * x[0, 0].item(), HALF),
        # The CPU's autocast would make these float32.
        (lambda x: F.pad(x.half()[None], [1, 1], "reflect"), HALF),
        (lambda x: F.pad(x.half(), (1, 1), "reflect"), HALF),
        # These are on no list, but are made of operators that are.
        (lambda x: torch.linalg.matmul(x, x.T), HALF),
        (lambda x: x.half().square(), FLOAT),
        (lambda x: torch.linalg.norm(x.half(), dim=1), FLOAT),
        (lambda x: F.cross_entropy(x.half(), x.argmax(1)), FLOAT),
    ],
)
def test_an_operator_gets_the_casts_of_cuda(function, dtype):
    assert_gives(in_region(function), dtype)


def test_operands_are_rounded_before_a_product():
    x = torch.full([4, 4], 1 + 2**-12)
    model = Function(in_region(lambda x: F.linear(x, x, -4 * torch.ones(4))))
    assert not run_eager(model, {"x": x})["0"].any()


def test_regions_nest_and_end():
    def function(x):
        with torch.autocast(x.device.type):
            results = [x @ x.T]
            with torch.autocast("cuda", BFLOAT):
                with torch.autocast(device_type=x.device.type, enabled=False):
                    results.append(x @ x.T)
                with torch.autocast("cuda"):
                    results.append(x @ x.T)
            results.append(x @ x.T)
        return *results, x @ x.T

    assert_gives(function, HALF, FLOAT, BFLOAT, HALF, FLOAT)
    x = torch.ones(2, 2)
    with torch.autocast("cpu"):
        assert ((x @ x).dtype, x.bfloat16().exp().dtype) == (BFLOAT, BFLOAT)


def test_a_model_sees_the_state_that_it_would_on_a_gpu():
    def function(x):
        assert torch.is_autocast_enabled()
        assert torch.is_autocast_enabled(x.device.type)
        return x.to(torch.get_autocast_dtype(x.device.type))

    assert_gives(in_region(function), HALF)


def test_a_decorator_needs_to_be_made_while_requests_are_remembered(tmp_path):
    with remember_autocast_requests():
        remembered = torch.autocast("cuda", BFLOAT)(lambda x: x @ x.T)
    assert_gives(remembered, BFLOAT)
    forgotten = torch.autocast("cuda", enabled=False)(lambda x: x @ x.T)
    with pytest.raises(CaptureError, match="remember_autocast_requests"):
        capture(Function(forgotten), DECLARATION, tmp_path)


def test_custom_fwd_casts_its_inputs():
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=FLOAT)
        def forward(context, x):
            return x @ x.T

    assert_gives(in_region(lambda x: Square.apply(x.half())), FLOAT)


def test_a_region_reaches_into_torch_cond():
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: y @ y[:4], lambda y: y.half() + 1, (x,))

    assert_gives(in_region(function), HALF)


@torch.library.custom_op("autocast_test::opaque", mutates_args=[])
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x @ x[:4]


opaque.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: opaque(x), "inside autocast_test.opaque"),
        (lambda x: F.binary_cross_entropy(x, x), "inside aten.binary_cross_entropy"),
        (lambda x: nn.GRU(4, 4)(x), "inside aten.gru"),
        (lambda x: torch.autocast("cpu")(torch.exp)(x), "for the CPU"),
        (lambda x: torch.autocast("cpu", enabled=False)(torch.exp)(x), "for the CPU"),
        (lambda x: x[0].bfloat16().dot(x[0].bfloat16()), "cannot promote"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_its_line(function, message, tmp_path):
    with pytest.raises(CaptureError, match=message) as refusal:
        capture(Function(in_region(function)), DECLARATION, tmp_path)
    assert f"test_autocast.py:{function.__code__.co_firstlineno}:" in str(refusal.value)
    assert not torch.is_autocast_enabled("cpu")


def test_a_region_inside_a_branch_of_torch_cond_is_honoured_or_refused(tmp_path):
    square = in_region(lambda y: (y @ y[:4]).float())

    class Branching(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, square, torch.sin, (x,))

    if torch.__version__ >= "2.16":
        assert_gives(Branching(), FLOAT)
        return
    with pytest.raises(CaptureError, match=r"enters torch.autocast.\s+return torch.cond"):
        capture(Branching(), DECLARATION, tmp_path)


def test_a_compiled_transformer_layer_matches_eager(tmp_path):
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True)
            self.head = nn.Linear(16, 4)

        def forward(self, x):
            with torch.autocast("cuda", BFLOAT):
                logits = self.head(self.layer(x))
                return logits, logits.softmax(-1)

    report = check(Case(Layer, {"x": "f32[2, seq, 16]"}, {"seq": "2..8"}, [(5,)]), tmp_path)
    assert report["fallback_ops"] == []
