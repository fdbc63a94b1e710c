"""Takes a whole model through capture, `stoker compile` and the simulator."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from harness import Compiled, compile_archives
from torch.utils import _pytree as pytree

from stoker_capture import Declaration, capture, eager
from stoker_capture.calling import bind, inference
from stoker_capture.samples import sample_inputs


@dataclass(frozen=True)
class Case:
    """`shapes` has a tuple for each call to check, with sizes in the order of `dims`."""

    create: Callable[[], torch.nn.Module]
    inputs: dict[str, str]
    dims: dict[str, str]
    shapes: list[tuple[int, ...]]


def build(module, declaration, folder, *flags):
    archives = capture(module, declaration, folder / "capture")
    bundle = folder / "model.stk"
    return Compiled(module, bundle, compile_archives(archives, bundle, *flags))


def assert_few_fallbacks(report):
    assert report["fallback_calls"] <= 0.02 * report["nodes"], report["fallback_ops"]


def assert_call_matches(model, module, inputs):
    """Compares the values, and the classes that hold them."""
    args, kwargs = bind(module, inputs)
    with inference():
        result, expected = model(*args, **kwargs), module(*args, **kwargs)
    model.check()
    assert pytree.tree_structure(result) == pytree.tree_structure(expected)
    return eager.assert_matches_eager(module, inputs, eager.flatten(result))


def check(case, folder, dtype=torch.float32, randomize=True):
    """Checks every shape of `case` against one bundle, and returns the compiler's report."""
    torch.manual_seed(0)
    module = case.create().eval().to(dtype)
    if randomize:
        eager.randomize(module)
    types = {name: text.replace("f32", str(dtype)) for name, text in case.inputs.items()}
    declaration = Declaration.parse(types, case.dims)
    compiled = build(module, declaration, folder)
    print({key: compiled.report[key] for key in _REPORTED})
    model = compiled.load()
    for shape in case.shapes:
        sizes = dict(zip(case.dims, shape, strict=True))
        inputs = sample_inputs(module, declaration, sizes)
        print(sizes, *assert_call_matches(model, module, inputs), sep="\n  ")
    return compiled.report


_REPORTED = ("nodes", "kernels", "launches", "library_calls", "fallback_calls", "fallback_ops")
