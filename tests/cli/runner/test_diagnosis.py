"""`stoker verify` traces a wrong result to its kernel, and cuts that out as a reproducer."""

import json
import shlex

import damaged_kernels
import harness
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional as F


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 16), nn.Linear(16, 8)
        self.register_buffer("cache", torch.zeros(6, 8))

    def forward(self, x):
        hidden = F.gelu(self.up(x))
        y = F.layer_norm(x + self.down(hidden), [8])
        self.cache.index_copy_(0, torch.arange(1), y[:1] * 3)
        return torch.cat([y.softmax(-1), (x @ self.cache[:, :8].T).softmax(-1)], 1)


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm, self.last = nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 8, 1)

    def forward(self, x):
        return self.last(self.norm(self.first(x)).tanh()).sigmoid()


class SplitSum(nn.Module):
    def forward(self, x):
        return x.exp().sum(0)


MODELS = {Text: (3, 8), Vision: (3, 4, 6, 6), SplitSum: (1100, 8)}


def verify(*arguments, folder):
    result = harness.run_stoker("verify", *arguments, "--json", status=1, cwd=folder)
    return next(c["diagnosis"] for c in json.loads(result.stdout)["cases"] if not c["matches"])


def compiled(model, folder):
    sizes = None if model is SplitSum else [{0: Dim("batch", min=2, max=9)}]
    example = [torch.randn(MODELS[model])]
    return harness.compile_model(model().eval(), folder, example, dynamic_shapes=sizes).bundle


@pytest.mark.parametrize("model", MODELS)
def test_each_wrong_kernel_is_named_and_reproduced_alone(tmp_path, model):
    bundle = compiled(model, tmp_path)
    harness.run_stoker("verify", bundle, "--device", "sim", cwd=tmp_path)
    assert not list(tmp_path.glob("*-reproducer"))

    named_first = 0
    damaged = dict(damaged_kernels.bundles(bundle, tmp_path))
    for name, path in damaged.items():
        diagnosis = verify(path, "--device", "sim", folder=tmp_path)
        names = [kernel["name"] for kernel in diagnosis["kernels"]]
        assert name in names, diagnosis
        named_first += names[-1] == name
        assert diagnosis["note"] == ""

        again = verify(*shlex.split(diagnosis["reproducer"])[2:], folder=tmp_path)
        assert again["reproducer"] == ""
        excerpt = tmp_path / f"{name}-reproducer" / "kernel.stk"
        listing = json.loads(harness.run_stoker("inspect", excerpt, "--json").stdout)
        assert {kernel["name"] for kernel in listing["kernels"]} == set(names)
    assert named_first > 0


def test_the_report_has_the_operators_and_the_users_line(tmp_path):
    bundle = compiled(Text, tmp_path)
    line = Text.forward.__code__.co_firstlineno + 1
    reports = [
        harness.run_stoker(
            "verify", path, "--device", "sim", "--reproducer", tmp_path / "a b", status=1
        ).stdout
        for name, path in damaged_kernels.bundles(bundle, tmp_path)
        if name.startswith("pointwise")
    ]
    assert f"which computes:\n    aten.gelu.default at test_diagnosis.py:{line}\n" in reports[0]
    assert f'stoker verify "{tmp_path}/a b/kernel.stk"' in reports[0]
