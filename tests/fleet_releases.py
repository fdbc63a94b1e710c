"""Versions of a small model to release, which differ in one kernel."""

import functools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import harness
import torch
from safetensors.torch import save_file

FOLDER = tempfile.TemporaryDirectory()


class Ranker(torch.nn.Module):
    def __init__(self, version, rows):
        super().__init__()
        self.table = torch.nn.Embedding(rows, 64)
        self.norm = torch.nn.LayerNorm(64)
        self.out = torch.nn.Linear(64, 8)
        self.scale = version + 1

    def forward(self, ids):
        return torch.tanh(self.out(self.norm(self.table(ids))) * self.scale)


@dataclass
class Built:
    module: Ranker
    ids: torch.Tensor
    bundle: Path
    weights: Path

    def push(self, url, reference, **options):
        """Returns the release's digest."""
        flags = ["--weights", self.weights, "--cache", url, "--json"]
        pushed = harness.run_stoker("push", reference, self.bundle, *flags, **options)
        return json.loads(pushed.stdout)["digest"]


@functools.cache
def ranker(version=1, rows=16, seed=0):
    """For sm_80 and sm_90. A row of its weights takes 256 bytes."""
    torch.manual_seed(seed)
    module = Ranker(version, rows).eval()
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    folder = Path(FOLDER.name) / f"{version}-{rows}-{seed}"
    ids = torch.tensor([0, 3, rows // 2, rows - 1])
    archive = harness.export(module, folder, [ids])[1]
    built = Built(module, ids, folder / "ranker.stk", folder / "ranker.safetensors")
    harness.compile_archives([archive], built.bundle, arch="sm_80,sm_90")
    save_file(module.state_dict(), built.weights)
    return built
