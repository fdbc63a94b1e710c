"""What the runtime does with compiled models: the arena, graphs, warming up and checkpoints."""

import json

import pytest
import torch
from harness import assert_matches, compile_model
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

import stoker


class Products(nn.Module):
    """Each product that has an `out=` form, on dense, strided and broadcast operands."""

    def __init__(self):
        super().__init__()
        self.biased, self.plain = nn.Linear(8, 8), nn.Linear(8, 8, bias=False)
        self.matrix = nn.Parameter(torch.randn(8, 8))

    def forward(self, x):
        y = self.biased(x).tanh()
        return (
            self.plain(y).tanh(),
            self.biased(y[:, 0]).tanh(),
            self.biased(y.transpose(0, 1)).tanh(),
            self.biased(y[0, 0]).tanh(),
            functional.linear(y[..., :4], self.matrix[:3, 4:], self.matrix[0, :3]).tanh(),
            functional.linear(y, self.matrix[1]).tanh(),
            self.plain(y[:, :1].expand(-1, 5, -1)).tanh(),
            (y @ self.matrix.T).tanh(),
            (y[:, None] @ y.mT).tanh(),
            torch.baddbmm(x[..., :1], y, y.mT, beta=0.5, alpha=2).tanh(),
            torch.addmm(self.matrix[2], y[1], self.matrix, beta=0),
            torch.bmm(y.mT, y),
        )


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(8, 8, 1), nn.LayerNorm(8)
        self.project = nn.Linear(8, 24)

    def forward(self, x):
        y = self.norm(x + self.conv(x.mT).mT)
        q, k, v = self.project(y).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        return x + functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def compile_with_dynamic_batch(module, folder, flags=()):
    shapes = ({0: torch.export.Dim("batch", min=2, max=9)},)
    return compile_model(module.eval(), folder, (torch.randn(2, 3, 8),), None, shapes, flags)


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    return compile_with_dynamic_batch(Block(), tmp_path_factory.mktemp("block"))


def assert_calls_match(compiled, model, batches):
    """Compares only after the last call, so that no call may touch an earlier one's outputs."""
    inputs = [torch.randn(batch, 3, 8) for batch in batches]
    with torch.inference_mode():
        results = [model(x) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert_matches(compiled.module, (x,), {}, (result, ((x,), {})))


@pytest.mark.filterwarnings("error:.*(resized|CUDA graph)")
def test_products_write_into_the_arena(tmp_path):
    compiled = compile_with_dynamic_batch(Products(), tmp_path)
    assert_calls_match(compiled, compiled.load(cuda_graphs=True), [2, 5, 5, 5])


@pytest.mark.filterwarnings("error:.*CUDA graph")
def test_replayed_calls_match_eager(block):
    model = block.load(cuda_graphs=True)
    model.warmup()
    assert_calls_match(block, model, [2, 2, 3, 2, 3, 3, 2])


def test_a_sharded_checkpoint_loads_by_index_or_folder(block, tmp_path):
    weights = block.module.state_dict()
    files = {name: f"{name.split('.')[0]}.safetensors" for name in weights}
    for file in set(files.values()):
        save_file({k: v for k, v in weights.items() if files[k] == file}, tmp_path / file)
    index = tmp_path / "model.safetensors.index.json"

    def load(path, weight_map):
        index.write_text(json.dumps({"weight_map": weight_map}))
        return stoker.load(block.bundle, weights=path, device="sim")

    for path in (index, tmp_path):
        assert_calls_match(block, load(path, files | {"unused": "absent.safetensors"}), [2])
    for weight_map, message in [
        (files | {"norm.bias": "absent.safetensors"}, r"absent\.safetensors"),
        (
            files | {"norm.bias": "conv.safetensors"},
            r'conv\.safetensors has no tensor "norm\.bias"',
        ),
        ({f"model.{k}": v for k, v in files.items()}, r"names such as model\.conv"),
    ]:
        with pytest.raises(stoker.Error, match=message):
            load(tmp_path, weight_map)
