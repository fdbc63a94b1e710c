import logging

import pytest
import torch

import stoker
from stoker import _native


@pytest.fixture(autouse=True)
def forget_graphs():
    """Dynamo keeps graphs, and which sizes have varied, with the code that tests share."""
    yield
    torch.compiler.reset()


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


@pytest.fixture(params=["stoker.compile", "backend"])
def front_end(request):
    if request.param == "backend":
        return lambda model: torch.compile(model, backend="stoker", options={"device": "sim"})
    return lambda model: stoker.compile(model, device="sim")


@pytest.fixture
def native_calls(monkeypatch):
    """The runtime's operators as they are called, since eager would match eager too."""
    names = []
    invoke = _native.invoke

    def record(name, *arguments):
        names.append(name)
        return invoke(name, *arguments)

    monkeypatch.setattr(_native, "invoke", record)
    return names


@pytest.fixture
def said(caplog):
    """Gives what Stoker has logged since the last time."""

    def take(level=logging.WARNING):
        lines = [r.getMessage() for r in caplog.records if (r.name, r.levelno) == ("stoker", level)]
        caplog.clear()
        return lines

    caplog.set_level(logging.INFO, "stoker")
    return take
