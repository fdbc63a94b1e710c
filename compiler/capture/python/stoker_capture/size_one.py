"""Checks a graph at sizes 0 and 1.

A size-oblivious export guards the model's own branches, but lets each operator take its general
path unguarded. That is wrong wherever the result's shape jumps at the smallest sizes.
"""

from typing import Any

import sympy
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from stoker_capture.coverage import holds
from stoker_capture.declaration import Declaration, Sizes, dim_symbol
from stoker_capture.export import Guard, Trace


def size_one_guards(trace: Trace, declaration: Declaration, sizes: Sizes) -> list[Guard]:
    """The guards that export left out. `sizes` are those at which `trace` was made."""
    guards: list[Guard] = []
    smallest = [
        (name, size)
        for name, values in declaration.dims.items()
        for size in (0, 1)
        if size in values and name not in trace.fixed
    ]
    for name, size in smallest:
        probe = {**sizes, name: size}
        claimed = holds([guard.condition for guard in trace.guards + guards], probe)
        if claimed and not _shapes_hold(trace, probe):
            guards.append(Guard(sympy.Ne(dim_symbol(name), size)))
    return guards


def _shapes_hold(trace: Trace, sizes: Sizes) -> bool:
    """Whether the operators, run at `sizes`, give the shapes that the graph records."""
    declared = {dim_symbol(name): sympy.Integer(size) for name, size in sizes.items()}
    values = {symbol: size.xreplace(declared) for symbol, size in trace.symbols.items()}

    def recorded_shape(tensor: torch.Tensor) -> list[Any]:
        return [sympy.sympify(size).xreplace(values) for size in tensor.shape]

    def example(value: object) -> object:
        if not isinstance(value, torch.Tensor):
            return value
        return torch.empty([int(size) for size in recorded_shape(value)], dtype=value.dtype)

    def agrees(recorded: object, result: object) -> bool:
        if not isinstance(recorded, torch.Tensor) or not isinstance(result, torch.Tensor):
            return True
        return recorded.dim() == result.dim() and all(
            # A size that depends on data is symbolic on both sides.
            expected == size
            for expected, size in zip(recorded_shape(recorded), result.shape, strict=True)
            if type(size) is int and expected.is_number
        )

    graph = trace.program.graph
    interpreter = torch.fx.Interpreter(trace.program.graph_module, garbage_collect_values=False)
    interpreter.extra_traceback = False
    with FakeTensorMode(shape_env=ShapeEnv(), allow_non_fake_inputs=True), torch.no_grad():
        inputs = [example(node.meta["val"]) for node in graph.find_nodes(op="placeholder")]
        try:
            interpreter.run(*inputs)
        except Exception:  # Exporting at these sizes will either succeed or explain.
            return False
    return all(agrees(node.meta.get("val"), value) for node, value in interpreter.env.items())
