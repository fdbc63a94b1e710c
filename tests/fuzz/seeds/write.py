"""Writes seeds for the fuzzer, with the parts of the export schema that other archives lack."""

import collections
import json
from pathlib import Path

import torch
from torch._higher_order_ops import scan
from torch.utils import _pytree as pytree

Pair = collections.namedtuple("Pair", ["left", "right"])
pytree._register_namedtuple(Pair, serialized_type_name="Pair")


class Functional(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, pair, mode):
        self.total.add_(pair.left.mul_(2)[:, pair.right].sum())
        return pair.left.div(2, rounding_mode=mode).chunk(2), None


class Numbers(torch.nn.Module):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            y = x @ x.t()
        return y.new_full([x.long().sum().item()], x.max().item() * 2)


class Loops(torch.nn.Module):
    def forward(self, x, places):
        last, steps = scan(lambda a, b: (a + b, a * b), x[0].clone(), x)
        return last[: torch.sym_int(x.shape[1] * 0.7)], steps.tensor_split(places)[0]


def save(program, name, notes=None):
    for module in program.graph_module.modules():
        for line, node in enumerate(module.graph.nodes):
            node.meta["stack_trace"] = f'File "/src/{name}.py", line {line}'
    extra = {"stoker.json": json.dumps(notes)} if notes else None
    torch.export.save(program, Path(__file__).with_name(f"{name}.pt2"), extra_files=extra)


if __name__ == "__main__":
    pair = Pair(torch.ones(2, 3), torch.tensor([1]))
    save(torch.export.export(Functional(), (pair, "floor")).run_decompositions({}), "functional")
    sizes = {1: torch.export.Dim.AUTO}, None
    example = torch.ones(2, 10), torch.tensor([1])
    save(torch.export.export(Loops(), example, dynamic_shapes=sizes), "loops")
    sizes = ({0: 2 * torch.export.Dim("n", max=8)},)
    notes = {"target": "//:m", "dims": {"x": ["2*n", 3]}, "writes": {"my.op.default": ["out"]}}
    save(
        torch.export.export(Numbers(), (torch.ones(4, 3),), dynamic_shapes=sizes), "numbers", notes
    )
