"""A .pt2 that a user brings, as an eager model to test against."""

from pathlib import Path

import sympy
import torch
from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, TensorArgument
from torch.utils import _pytree as pytree

from stoker_capture.declaration import Axis, Declaration, TensorType
from stoker_capture.errors import CaptureError, summary

# For a dimension that was exported with no upper bound.
_TESTED_SIZES = 64


def load_exported(path: Path) -> tuple[nn.Module, nn.Module, Declaration]:
    """Returns a module that takes tensors by name, the owner of its weights, and its inputs."""
    try:
        program = torch.export.load(path)
    except Exception as error:
        raise CaptureError(f"PyTorch cannot load {path}: {summary(error)}") from error
    module = _ByName(program)
    return module, module.graph, _declaration(program)


class _ByName(nn.Module):
    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        self.graph = program.module()
        self.structure = program.call_spec.in_spec
        self.arguments = [
            spec.arg
            for spec in program.graph_signature.input_specs
            if spec.kind == InputKind.USER_INPUT
        ]

    def forward(self, **inputs: torch.Tensor) -> object:
        leaves = [
            inputs[argument.name] if isinstance(argument, TensorArgument) else argument.value
            for argument in self.arguments
        ]
        args, kwargs = pytree.tree_unflatten(leaves, self.structure)
        return self.graph(*args, **kwargs)


def _declaration(program: ExportedProgram) -> Declaration:
    inputs = {}
    dims = {}
    for node in program.graph.find_nodes(op="placeholder"):
        value = node.meta["val"]
        if node.name not in program.graph_signature.user_inputs or not torch.is_tensor(value):
            continue
        axes = []
        for size in value.shape:
            expression = sympy.sympify(size)
            if not (axis := Axis.parse(str(expression))):
                raise CaptureError(f"The test cannot choose a value for {node.name}'s size {size}.")
            axes.append(axis)
            for symbol in expression.free_symbols:
                bounds = program.range_constraints[symbol]
                least = max(int(bounds.lower), 1)
                greatest = int(bounds.upper) if bounds.upper.is_Integer else least + _TESTED_SIZES
                dims[symbol.name] = range(least, greatest + 1)
        inputs[node.name] = TensorType(value.dtype, tuple(axes))
    return Declaration(inputs, dims)
