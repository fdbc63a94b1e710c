"""A .pt2 that a user brings, as an eager model to test against."""

from pathlib import Path
from typing import Any

import sympy
import torch
from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.utils import _pytree as pytree

from stoker_capture.autocast import pytorch_autocast
from stoker_capture.calling import TakesLeaves
from stoker_capture.declaration import Axis, Declaration, TensorType
from stoker_capture.errors import CaptureError, summary
from stoker_capture.paths import leaf_paths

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


class _ByName(TakesLeaves):
    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        self.graph = program.module()
        self.structure = program.call_spec.in_spec
        self.fixed = {
            path: None if torch.is_tensor(value) else value
            for path, value in _inputs(program).items()
        }

    def forward(self, /, **leaves: torch.Tensor) -> object:
        args, kwargs = pytree.tree_unflatten((self.fixed | leaves).values(), self.structure)
        with pytorch_autocast():
            return self.graph(*args, **kwargs)


def _inputs(program: ExportedProgram) -> dict[str, Any]:
    """A fake tensor or a scalar for each leaf, under the name that the bundle has for it."""
    nodes = program.graph.find_nodes(op="placeholder")
    values = [
        spec.arg.value if isinstance(spec.arg, ConstantArgument) else node.meta["val"]
        for spec, node in zip(program.graph_signature.input_specs, nodes, strict=True)
        if spec.kind == InputKind.USER_INPUT
    ]
    args, kwargs = pytree.tree_unflatten(values, program.call_spec.in_spec)
    signature = program.module_call_graph[0].signature
    names = (signature and signature.forward_arg_names) or [f"args_{i}" for i in range(len(args))]
    paths = leaf_paths(dict(zip(names, args, strict=False)) | kwargs)
    return dict(zip(paths, values, strict=True))


def _declaration(program: ExportedProgram) -> Declaration:
    inputs = {}
    dims = {}
    for name, value in _inputs(program).items():
        if isinstance(value, torch.SymInt):
            raise CaptureError(f"The test cannot choose a value for the integer {name}.")
        if not torch.is_tensor(value):
            continue
        axes = []
        for size in value.shape:
            expression = sympy.sympify(size)
            if not (axis := Axis.parse(str(expression))):
                raise CaptureError(f"The test cannot choose a value for {name}'s size {size}.")
            axes.append(axis)
            for symbol in expression.free_symbols:
                bounds = program.range_constraints[symbol]
                least = max(int(bounds.lower), 1)
                greatest = int(bounds.upper) if bounds.upper.is_Integer else least + _TESTED_SIZES
                dims[symbol.name] = range(least, greatest + 1)
        inputs[name] = TensorType(value.dtype, tuple(axes))
    return Declaration(inputs, dims)
