"""Takes a module through export, `stoker compile` and the simulator, and compares it with eager."""

import copy
import json
import subprocess
import types
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.utils import _pytree as pytree

import stoker
from stoker_capture import eager
from stoker_capture.calling import inference, uncompiled_branches


class CompileError(Exception):
    """`stoker compile` refused the model. The message is what it printed."""


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        # Export's stack traces keep only the frames that are called "forward".
        if isinstance(function, types.FunctionType):
            function.__code__ = function.__code__.replace(co_name="forward")
        self.function = function

    def forward(self, *args):
        return self.function(*args)


@dataclass
class Compiled:
    module: torch.nn.Module
    bundle: Path
    report: dict

    def load(self, **options):
        return stoker.load(self.bundle, weights=self.module.state_dict(), device="sim", **options)

    def check(self, *args, **kwargs):
        """Calls a fresh instance, and compares its results and what it did to its inputs."""
        given = clone((args, kwargs))
        model = self.load()
        with torch.no_grad():
            result = model(*given[0], **given[1])
        model.check()
        assert_matches(self.module, args, kwargs, (result, given))
        return result


def noise(*shape, dtype=torch.float32):
    """Normally distributed, and the same each time for one shape."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def run_stoker(*args, status=0, **options):
    command = ["stoker", *map(str, args)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    return result


def compile_archives(archives, bundle, *flags, arch="sm_90"):
    command = ["stoker", "compile", *archives, "--arch", arch, "-o", bundle, "--json", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 1 and "internal error" not in result.stderr:
        raise CompileError(result.stderr)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def export(model, folder, args, kwargs=None, dynamic_shapes=None):
    """Exports a module or a function as a user would, and returns the module and the .pt2."""
    module = model if isinstance(model, torch.nn.Module) else Function(model)
    if dynamic_shapes is not None and module is not model:
        dynamic_shapes = (tuple(dynamic_shapes),)
    example = clone((tuple(args), kwargs or {}))
    program = torch.export.export(copy.deepcopy(module), *example, dynamic_shapes=dynamic_shapes)
    Path(folder).mkdir(parents=True, exist_ok=True)
    archive = Path(folder) / "model.pt2"
    torch.export.save(program, archive)
    return module, archive


def compile_model(model, folder, args, kwargs=None, dynamic_shapes=None, flags=()):
    module, archive = export(model, folder, args, kwargs, dynamic_shapes)
    bundle = archive.with_suffix(".stk")
    return Compiled(module, bundle, compile_archives([archive], bundle, *flags))


def check(model, folder, *args):
    """Compiles for these arguments, compares with eager, and returns the compiler's report."""
    compiled = compile_model(model, folder, args)
    compiled.check(*args)
    return compiled.report


def clone(tree):
    """Keeps each tensor's strides and offset, which `Tensor.clone` does not."""
    return pytree.tree_map_only(torch.Tensor, copy.deepcopy, tree)


def assert_matches(module, args, kwargs, got):
    """`got` is the result, then (args, kwargs) as the call left them."""

    def run(model, given):
        with inference():
            return eager.flatten((model(*given[0], **given[1]), given))

    expected = run(copy.deepcopy(module), clone((args, kwargs)))
    wide = eager.float64_copy(module), eager.widen(clone((args, kwargs)))
    with eager.Float64Results(), uncompiled_branches():
        exact = run(*wide)
    comparisons = eager.compare_outputs(eager.flatten(got), expected, exact)
    assert all(c.matches for c in comparisons), [str(c) for c in comparisons if not c.matches]
