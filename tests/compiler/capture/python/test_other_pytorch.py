"""A PyTorch that is older than Stoker supports, or newer than it is tested with."""

import contextlib
import sys

import pytest
import torch
from compiler.capture.python.one_input import Function

import stoker
from stoker_capture import CaptureError, Declaration, capture
from stoker_capture.self_test import require_working_capture

VECTOR = Declaration.parse({"x": "f32[3]"}, {})
ADVICE = r"\nInstall PyTorch 2\.11 to 2\.\d+\.$"


@pytest.fixture
def newer(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.99.0a0+git"))
    require_working_capture.cache_clear()


@pytest.fixture
def not_imported(monkeypatch):
    monkeypatch.delitem(sys.modules, "stoker_capture")


def test_an_older_one_is_refused(not_imported, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cu128")
    with pytest.raises(ImportError, match=rf"PyTorch 2\.9\.1\+cu128: it is too old\.{ADVICE}"):
        __import__("stoker_capture")
    with pytest.raises(stoker.Error, match="too old"):
        stoker.compile(torch.sin, "sim")


def test_a_newer_one_is_tried_with_one_warning(newer, not_imported, tmp_path, caplog):
    for _ in range(2):
        assert __import__("stoker_capture").capture(Function(torch.sin), VECTOR, tmp_path)
    assert stoker.compile(lambda x: x + 1, "sim")(torch.ones(1)) == 2
    (warning,) = (record for record in caplog.records if record.name.startswith("stoker"))
    assert "It will try 2.99" in warning.getMessage()


def test_a_private_name_that_is_gone_is_named(newer, monkeypatch, tmp_path):
    monkeypatch.delattr("torch.export._trace.register_buffer_assignment_hook")
    with pytest.raises(CaptureError, match=f"register_buffer_assignment_hook'{ADVICE}"):
        capture(Function(torch.sin), VECTOR, tmp_path)

    monkeypatch.delitem(sys.modules, "stoker._capturer", raising=False)
    monkeypatch.delattr("torch._C._dynamo.eval_frame.reset_code")
    with pytest.raises(stoker.Error, match=f"reset_code.*{ADVICE}"):
        stoker.compile(torch.sin, "sim")


def no_effect(*_):
    return contextlib.nullcontext(set())


@pytest.mark.parametrize(
    ("patch", "missed"),
    [
        ("export._GuardSqueezes", "a squeezed size"),
        ("export.record_assignments", "an assignment to a buffer"),
        ("export.record_autocast", "autocast's casts"),
        ("assignments._TraceData", "an assignment to .data"),
        ("devices._tensors_on_gpu", "a test of the device"),
    ],
)
def test_a_patch_that_has_lost_its_effect_is_noticed(patch, missed, newer, monkeypatch, tmp_path):
    monkeypatch.setattr(f"stoker_capture.{patch}", no_effect)
    with pytest.raises(CaptureError, match=f"would miss {missed}.{ADVICE}"):
        capture(Function(torch.sin), VECTOR, tmp_path)


@pytest.mark.parametrize(
    "patch", ["stoker_capture.dynamo_graph.expanding", "stoker._capturer._note_guards"]
)
def test_stoker_compile_notices_one_too(patch, monkeypatch):
    monkeypatch.setattr(patch, no_effect)
    with pytest.raises(stoker.Error, match=f"would miss .*{ADVICE}"):
        stoker.compile(lambda x: x + 1, "sim")(torch.ones(1))
