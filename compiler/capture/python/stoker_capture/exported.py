"""A .pt2 that a user brings, as an eager model to test against."""

from pathlib import Path
from typing import Any

import sympy
import torch
from torch import nn
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument
from torch.utils import _pytree as pytree

from stoker_capture.autocast import pytorch_autocast
from stoker_capture.calling import TakesLeaves
from stoker_capture.declaration import Axis, Declaration, TensorType
from stoker_capture.errors import CaptureError, summary
from stoker_capture.paths import user_inputs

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
    """A fake tensor or a scalar for each leaf."""
    return {
        name: spec.arg.value if isinstance(spec.arg, ConstantArgument) else node.meta["val"]
        for name, (spec, node) in user_inputs(program).items()
    }


def _declaration(program: ExportedProgram) -> Declaration:
    inputs, integers, dims = {}, {}, {}

    def axis_of(size: int | torch.SymInt, name: str) -> Axis:
        expression = sympy.sympify(size)
        if not (axis := Axis.parse(str(expression))):
            raise CaptureError(f"The test cannot choose a value for {name}'s size {size}.")
        for symbol in expression.free_symbols:
            bounds = program.range_constraints[symbol]
            least = int(max(bounds.lower, 1))
            greatest = int(bounds.upper) if bounds.upper.is_Integer else least + _TESTED_SIZES
            dims[symbol.name] = range(least, greatest + 1)
        return axis

    for name, value in _inputs(program).items():
        if isinstance(value, torch.SymInt):
            integers[name] = axis_of(value, name)
        elif torch.is_tensor(value):
            inputs[name] = TensorType(value.dtype, tuple(axis_of(n, name) for n in value.shape))
    return Declaration(inputs, dims, integers=integers)
