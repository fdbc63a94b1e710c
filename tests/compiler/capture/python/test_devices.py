import runpy

import pytest
import torch
from compiler.capture.python.one_input import Function
from torch import nn
from torch.cuda import is_available
from torch.cuda import is_available as has_gpu

from stoker_capture import CaptureError, Declaration, capture
from stoker_capture.factory import create_module

BATCH = Declaration.parse({"x": "f32[batch, 3]"}, {"batch": "1..8"})
CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
KIND = "cuda"
SCALES = {"cpu": 3, "cuda": 2}


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1 if x.is_cuda else x,
        lambda x: x + 1 if x.device.type == "cuda" else x,
        lambda x: x + 1 if x.device != torch.device("cpu") else x,
        lambda x: x + 1 if x.device == GPU else x,
        lambda x: x + 1 if x.device == CPU else x,
        lambda x: x + 1 if x.device.type == KIND else x,
        lambda x: x + (x.device in (GPU,)),
        lambda x: x + (KIND in f"{x.device}"),
        lambda x: x + getattr(x, "is_cuda", False),
        lambda x: x + (x.get_device() >= 0),
        lambda x: x + (x.device.index is None),
        lambda x: x * SCALES[x.device.type],
        lambda x: x * SCALES.get(str(x.device), 1),
        lambda x: x + torch.tensor([float(x.is_cpu)]),
        lambda x: x.add_(x.is_cuda).shape[0],
        lambda x: __import__("gpu_kernels").run(x) if x.is_cuda else x,
        lambda x: x + 1 if x.shape[0] == 1 and x.is_cuda else x,
        lambda x: torch.cond(x.sum() > 0, lambda y: y + y.is_cuda, lambda y: y + 2, (x,)),
        lambda x: x + torch.cuda.device_count(),
        lambda x: x + 1 if is_available() else x,
        lambda x: x + 1 if has_gpu() else x,
    ],
)
def test_a_test_of_the_device_is_refused_with_its_line(function, tmp_path):
    line = function.__code__.co_firstlineno
    with pytest.raises(CaptureError, match=f"test_devices.py:{line}: This tests the device"):
        capture(Function(function), BATCH, tmp_path)


def test_a_device_is_followed_to_the_branch_past_an_exempt_one(tmp_path):
    def scale(where):
        return 2 if where == GPU else 3

    def function(x):
        device = x.device
        y = x.clone() if x.is_cuda else x  # stoker: any-device
        return y.sin() * scale(device)

    with pytest.raises(CaptureError, match="See also .*\n    return 2 if where == GPU"):
        capture(Function(function), BATCH, tmp_path)


def test_harmless_uses_of_the_device_are_accepted(tmp_path, caplog):
    def function(x):
        kind = x.device.type
        assert kind != "mps" and kind == x.sin().device.type and kind in SCALES
        with torch.autocast(kind, enabled=False), torch.device(x.device):
            x = x + torch.ones(3, device=x.device) + torch.ones(3).to(str(x.device))
        if x.device != CPU:
            x = x.cuda().to(CPU)
        if kind == KIND:  # stoker: any-device
            x = x.clone()
        return x * 1 if has_gpu() else x  # stoker: any-device

    assert len(capture(Function(function), BATCH, tmp_path)) == 1
    assert "warning" not in caplog.text


def test_a_test_in_a_library_is_a_warning_and_hides_none_of_the_users(tmp_path, caplog):
    file = tmp_path / "site-packages" / "library.py"
    file.parent.mkdir()
    file.write_text("def run(x):\n    return x.clone() if x.is_cuda else x\n")
    run = runpy.run_path(str(file))["run"]
    capture(Function(run), BATCH, tmp_path)
    assert "library.py:2: This tests the device" in caplog.text
    with pytest.raises(CaptureError, match="test_devices.py"):
        capture(Function(lambda x: run(x) * SCALES[x.device.type]), BATCH, tmp_path)


def test_a_factory_that_asks_for_a_gpu_gets_a_warning(caplog):
    create_module(lambda: nn.GELU("tanh" if has_gpu() else "none"))
    assert "test_devices.py" in caplog.text
    assert "this machine's answer" in caplog.text
