import json
import os
import subprocess
import sys

import pytest
import safetensors.torch
import torch
from torch import nn

from stoker_capture import CaptureError
from stoker_capture.factory import create_module, create_skeleton, find_factory
from stoker_capture.weights import save_weights

LLAMA_7B = """
import torch, transformers

class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.LlamaForCausalLM(transformers.LlamaConfig()).to(torch.bfloat16)
        assert sum(p.numel() for p in self.parameters()) > 6.5e9

    def forward(self, ids):
        return self.model(ids, use_cache=False).logits
"""


def tied():
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    module[1].weight = module[0].weight
    return module


def test_a_7b_model_is_captured_in_under_2_gib(tmp_path):
    (tmp_path / "llama.py").write_text(LLAMA_7B)
    spec = {
        "target": "//:llama",
        "factory": "llama:Logits",
        "import_roots": [str(tmp_path)],
        "inputs": {"ids": "i64[1, 16]"},
        "dims": {},
        "output": str(tmp_path / "out"),
    }
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    command = [sys.executable, "-m", "stoker_capture", "capture", tmp_path / "spec.json"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    assert usage.ru_maxrss * 1024 < 2 << 30
    assert (tmp_path / "out/0.pt2").stat().st_size < 20 << 20


def test_a_skeleton_keeps_ties():
    module = create_skeleton(tied, small_model_bytes=0)
    assert module[0].weight is module[1].weight
    assert module[0].weight.device == torch.device("cpu")


@pytest.mark.parametrize(
    "constant",
    [lambda m: m.weight.detach().sum(0), lambda m: torch.rand(4), lambda m: m.weight.sum().item()],
)
def test_a_skeleton_has_the_constants_of_the_real_model(constant):
    def factory():
        module = nn.Linear(4, 4)
        module.constant = torch.as_tensor(constant(module))
        return module

    skeleton = create_skeleton(factory, small_model_bytes=0)
    assert torch.equal(skeleton.constant, create_module(factory).constant)


def test_a_tied_weight_is_saved_once(tmp_path):
    save_weights(tied(), tmp_path / "w")
    assert sorted(safetensors.torch.load_file(tmp_path / "w")) == ["0.bias", "0.weight", "1.bias"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent:create", "srcs or deps"), ("json:create", "no create"), ("time:time", "float, not")],
)
def test_a_bad_factory_is_explained(name, message):
    with pytest.raises(CaptureError, match=message):
        create_module(find_factory(name))
