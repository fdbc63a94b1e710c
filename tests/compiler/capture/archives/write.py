"""Writes torch_X_Y.pt2 beside this file, with whichever PyTorch runs it."""

import re
from pathlib import Path

import torch
from torch.export import Dim


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(4, 2)
        self.head = torch.nn.Linear(2, 4, bias=False)
        self.embed.weight = self.head.weight = torch.nn.Parameter(torch.arange(8.0).view(4, 2))
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("signs", torch.tensor([1.0, -1.0]), persistent=False)
        self.table = torch.arange(10.0).view(5, 2)[1:].t()  # strided, and at an offset

    def forward(self, ids, extra, repeats, *, scale):
        self.calls.add_(1)
        with torch.no_grad():
            logits = self.head(self.embed(ids) * self.signs) * scale + self.table[1]
        gate, doubled = extra["pair"]
        chosen = torch.cond(gate.sum() > 0, lambda x: x + 1, lambda x: x * 2, (logits,))
        if ids.size(0) % 5 != 0:  # leaves a guard
            chosen = chosen + doubled.view(-1, 2).sum(1, keepdim=True)
        return {"chosen": chosen, "found": ids.nonzero() * repeats, "calls": self.calls + 0}


def main():
    arguments = (torch.tensor([1, 0, 3]), {"pair": (torch.ones(2), torch.ones(6))}, 3)
    sizes = {
        "ids": {0: Dim.DYNAMIC(max=16)},
        "extra": {"pair": (None, {0: Dim.DYNAMIC})},
        "repeats": Dim.DYNAMIC,
        "scale": None,
    }
    program = torch.export.export(Model(), arguments, {"scale": 0.5}, dynamic_shapes=sizes)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            if trace := node.meta.get("stack_trace"):
                node.meta["stack_trace"] = re.sub(r'File "[^"]*/(?=torch/|write)', 'File "', trace)
    major, minor = torch.__version__.split(".")[:2]
    torch.export.save(program, Path(__file__).with_name(f"torch_{major}_{minor}.pt2"))


if __name__ == "__main__":
    main()
