"""What both `stoker.compile` and the torch.compile backend do with a graph."""

import logging
import math
import os
import random
import re
import subprocess
import sys

import numpy
import pytest
import torch
from harness import compile_archives
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional

import stoker
from stoker_capture import Declaration, capture


def block():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.LayerNorm(8))


def test_an_installed_tree_needs_no_import_and_no_path():
    script = (
        "import sys, torch\n"
        "fast = torch.compile(lambda x: x * 2, backend='stoker', options={'device': 'sim'})\n"
        "print(fast(torch.ones(2)).tolist(), sys.modules['stoker'].__file__)"
    )
    packages = os.environ["STOKER_PREFIX"] + "/lib/python"
    folders = [f for f in os.get_exec_path() if not os.path.exists(f"{f}/stoker")]
    environment = os.environ | {"PYTHONPATH": packages, "PATH": os.pathsep.join(folders)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == f"[2.0, 2.0] {packages}/stoker/__init__.py\n"


def test_kernels_come_from_a_build_of_the_same_model(
    front_end, tmp_path, monkeypatch, said, no_grad
):
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path / "store"))
    archives = capture(block(), Declaration.parse({"input": "f32[3, 8]"}, {}), tmp_path)
    assert compile_archives(archives, tmp_path / "m.stk")["kernels"] == 2
    front_end(block())(torch.ones(3, 8))
    assert "2 kernels, 0 compiled, 2 from cache" in said(logging.INFO)[0]


def autocast_regions(x):
    with torch.autocast("cpu"):
        low = torch.linalg.multi_dot([x, x, x]) + functional.layer_norm(x @ x, [4])
        with torch.autocast("cpu", enabled=False):
            return low, x @ x


def views_across_a_break(x):
    y = x * 2
    row, turned, column = y[1], y.t(), x.t().unsqueeze(0)[0, 1:, 2]
    torch._dynamo.graph_break()
    row.add_(1)
    column.zero_()
    return y + 0, turned + 0


def writes_its_input(x):
    x[1:].mul_(2)
    return x[0]


FUNCTIONS = {
    "autocast": autocast_regions,
    "views": views_across_a_break,
    "reshapes_a_view": lambda x: x[0].unsqueeze_(0) * 2,
    "only_writes": lambda x: x.mul_(2) is None,
    "write": writes_its_input,
    "constant": lambda x: x + torch.tensor([1.0, 2.0, 3.0, 4.0]),
    "cond": lambda x: torch.cond(x.sum() > 0, torch.sin, lambda y: y * x.shape[0], (x,)),
    "sizes": lambda x: (
        torch.cat([x, x[:1], x])[: math.ceil(x.shape[0] / 3)] * torch.sym_sum([1, len(x)])
    ),
    "vmap": lambda x: torch.vmap(lambda row: row * row.sum())(x),
    "checkpoint": lambda x: torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=False),
    "random": lambda x: x + random.random(),
    "fallback": lambda x: torch.fft.rfft(x).abs().cumsum(0),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_matches_eager(name, native_calls):
    function = FUNCTIONS[name]
    fast = torch.compile(function, backend="stoker", dynamic=True, options={"device": "sim"})
    torch.manual_seed(0)
    for x in (torch.rand(4, 4), -torch.rand(4, 4).t()):
        results = []
        for run in (fast, function):
            random.seed(1)
            given = x.clone()
            results.append((run(given), given))
        torch.testing.assert_close(*results)
    assert native_calls.count("call") >= 2


def test_a_model_from_a_file_that_cannot_be_imported(front_end):
    scope = {"__name__": "absent", "torch": torch, "SCALE": 2}
    exec("class M(torch.nn.Module):\n  def forward(self, x): return x * SCALE", scope)
    fast = front_end(scope["M"]())
    assert fast(torch.ones(1)) == 2
    scope["SCALE"] = 3
    assert fast(torch.ones(1)) == 3


def test_grad_mode_that_a_graph_leaves_off_stays_off(front_end):
    def function(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        front_end(function)(torch.ones(2))
        assert not torch.is_grad_enabled()


def test_an_input_that_requires_a_gradient_is_refused(front_end):
    fast = front_end(lambda x: x.sin())
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"test_backend\.py:\d+: This needs a gradient"):
        fast(x)
    with torch.no_grad():
        torch.testing.assert_close(fast(x), x.sin())


def test_a_result_is_never_silently_detached(front_end):
    model, x = block().requires_grad_(False), torch.ones(3, 8)
    fast = front_end(model)
    assert not fast(x).requires_grad
    model.requires_grad_(True)
    result = fast(x)
    torch.testing.assert_close(result, model(x))
    with pytest.raises(
        stoker.Error, match=r"computes no gradients\.\nCall it under torch\.no_grad"
    ):
        result.add_(1).sum().backward()


def test_a_write_to_a_tensor_with_a_history_is_not_left_out_of_it(front_end):
    weight = torch.nn.Parameter(torch.ones(2))

    def triple(x):
        x.mul_(3)

    with torch.enable_grad():
        hidden = weight * 2
        front_end(triple)(hidden)
        assert hidden.tolist() == [6, 6]
        with pytest.raises(stoker.Error, match="computes no gradients"):
            hidden.sum().backward()


def test_a_tangent_is_not_dropped_by_a_graph_that_was_captured_before(front_end):
    fast = front_end(lambda x: x * x)
    fast(torch.ones(2))
    with forward_ad.dual_level(), pytest.raises(stoker.Error, match="gradient"):
        fast(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_a_numpy_array_keeps_its_dtype_and_is_live(front_end):
    scales = numpy.ones(2, numpy.float32)
    fast = front_end(lambda x: x * torch.from_numpy(scales))
    fast(torch.ones(2))
    scales[:] = 4
    torch.testing.assert_close(fast(torch.ones(2)), torch.full([2], 4.0))


def test_results_have_eagers_strides(front_end):
    def layouts(x):
        return x.t() * 2, (x + 1)[:, ::2], x.sum(0).expand(2, -1), x.t().exp().t()

    fast = front_end(layouts)
    for shape in (3, 4), (5, 6), (7, 8):
        x = torch.randn(shape)
        torch.testing.assert_close(fast(x), layouts(x), check_stride=True)


def test_a_result_that_is_an_input_or_another_result_stays_that_object(front_end):
    def function(x):
        y = x + 1
        return x.contiguous(), y, y.float(), y[:]

    x = torch.ones(2)
    same, y, converted, view = front_end(function)(x)
    assert same is x and converted is y and view is not y


def test_a_tensor_that_would_gain_a_gradient_is_refused(front_end):
    weight = nn.Parameter(torch.ones(2))

    def fill(cache):
        cache.copy_(weight * 2)

    with pytest.raises(RuntimeError, match="This needs a gradient"):
        front_end(fill)(torch.zeros(2))


class Tagged(torch.Tensor):
    pass


def sets_data(x):
    x.data = x.t() + 1


def loop(x):
    return torch.while_loop(lambda y: y.sum() < 9, lambda y: (y * 2,), (x,))


@pytest.mark.parametrize(
    ("function", "x", "source", "advice"),
    [
        (loop, torch.ones(2), None, "@torch.compiler.disable"),
        (lambda x: x @ x, torch.ones(2, 3), "x @ x", "the eager model takes these inputs"),
        (sets_data, torch.ones(2, 2), "x.data = ", "returns a view"),
        (lambda x: x + 1, torch.ones(2).as_subclass(Tagged), "x + 1", "plain, dense tensors"),
        (lambda x: x + 2, torch.ones(2, device="meta"), "x + 2", "a tensor on meta"),
    ],
)
def test_a_failure_names_the_line_and_the_way_out(function, x, source, advice):
    with pytest.raises(stoker.Error) as caught:
        stoker.compile(function, "sim")(x)
    message = str(caught.value)
    line = int(re.match(r"\w+: \S*test_backend\.py:(\d+): ", message)[1])
    assert line - function.__code__.co_firstlineno in (0, 1)
    assert advice in message
    assert source is None or source in message
    assert caught.value.__cause__ is None
    assert "Traceback" not in message


def test_a_transposed_input_is_refused_or_left_to_pytorch():
    x = torch.arange(4.0).view(2, 2)
    fast = stoker.compile(lambda x: x.contiguous().t_() + 1, "sim")
    if torch.__version__ >= "2.16":
        assert (fast(x).tolist(), x.tolist()) == ([[1, 3], [2, 4]], [[0, 2], [1, 3]])
        return
    with pytest.raises(stoker.Error, match=r"t_\(\).*\n.*returns a view"):
        fast(x)


def test_a_bad_index_is_reported(front_end):
    with pytest.raises(stoker.Error, match=r"test_backend\.py:\d+"):
        front_end(lambda x, index: x[index] + 1)(torch.ones(3), torch.tensor([5]))


def test_a_wrong_device_or_option_is_named():
    x = torch.ones(2)
    with pytest.raises(stoker.Error, match='the device is "cpu"'):
        stoker.compile(torch.sin, "cpu")
    with pytest.raises(stoker.Error, match='ask for the device "sim"'):
        stoker.compile(nn.Linear(2, 2))(x)
    with pytest.raises(RuntimeError, match='has no "devise"'):
        torch.compile(lambda x: x + 1, backend="stoker", options={"devise": "sim"})(x)


def test_a_fault_of_ours_says_so(monkeypatch):
    monkeypatch.setattr("stoker_capture.standalone.as_program", lambda module: 1 / 0)
    with pytest.raises(stoker.Error, match=r"internal error at .*\n.*a fault in Stoker"):
        stoker.compile(lambda x: x + 1, "sim")(torch.ones(2))
