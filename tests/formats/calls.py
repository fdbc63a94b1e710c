"""Calls of a model with eager's results, kept in files that need neither the model nor a pickle."""

import json

import torch
from safetensors.torch import load_file, save_file
from torch.utils import _pytree as pytree

TENSOR = "tensor "


def _call(model, attributes, arguments):
    for name, value in attributes.items():
        setattr(model, name, value)
    arguments = pytree.tree_map_only(torch.Tensor, torch.clone, arguments)
    with torch.no_grad():
        result = model(**arguments)
    return {"result": result, "arguments afterwards": arguments}


def record(module, calls, stem):
    """Each call is the attributes to set and the arguments. State carries over between them."""
    tensors = {}

    def keep(tensor):
        tensors[name := f"{TENSOR}{len(tensors)}"] = tensor.clone().contiguous()
        return name

    steps = [
        pytree.tree_map_only(torch.Tensor, keep, [*call, _call(module, *call)]) for call in calls
    ]
    lines = ",\n".join(map(json.dumps, steps))
    stem.with_suffix(".calls.json").write_text(f"[\n{lines}\n]\n")
    save_file(tensors, stem.with_suffix(".calls.safetensors"))


def replay(model, stem):
    tensors = load_file(stem.with_suffix(".calls.safetensors"))
    steps = json.loads(stem.with_suffix(".calls.json").read_text())
    assert steps
    for attributes, arguments, expected in pytree.tree_map_only(
        str, lambda text: tensors.get(text, text), steps
    ):
        torch.testing.assert_close(_call(model, attributes, arguments), expected)
    model.check()
