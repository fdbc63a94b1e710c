"""One run of torch.export, and the conditions on sizes under which its graph is the model."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from traceback import FrameSummary
from typing import Any
from unittest import mock

import sympy
import torch
import torch.export._trace
import torch.fx.experimental._config
from torch import nn
from torch._dynamo.source import ConstantSource
from torch._guards import SLoc, Source
from torch.export import Dim, ExportedProgram, ShapesCollection
from torch.fx.experimental.symbolic_shapes import (
    ConstraintViolationError,
    GuardOnDataDependentSymNode,
    ShapeEnv,
)
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from stoker_capture.assignments import record_assignments
from stoker_capture.autocast_recording import record_autocast, refuse_implicit_autocast
from stoker_capture.calling import bind, inference
from stoker_capture.declaration import Declaration, Sizes, describe_sizes, dim_symbol
from stoker_capture.default_dtype import cast_to_default_dtype, refuse_lasting_default_dtype
from stoker_capture.errors import (
    BRANCH_ADVICE,
    CaptureError,
    SourceLine,
    current_line,
    error_at,
    error_from,
    summary,
)
from stoker_capture.expansion import expanding
from stoker_capture.integers import carrier, unpack_carriers
from stoker_capture.recurrent import recurrent_shapes
from stoker_capture.slices import clamped_slices
from stoker_capture.untraced import RefuseGenerators, report_caught_failures
from stoker_capture.versions import untested_note


@dataclass(frozen=True)
class Guard:
    condition: sympy.Basic  # Over the declared dimensions.
    line: SourceLine | None = None


@dataclass(frozen=True)
class Trace:
    program: ExportedProgram
    fixed: Sizes  # The dimensions that were exported as plain numbers.
    symbols: Mapping[sympy.Symbol, sympy.Expr]  # PyTorch's, in terms of the declared dimensions.
    guards: list[Guard]


def export_at(module: nn.Module, declaration: Declaration, sizes: Sizes) -> Trace:
    """Exports along the path that the model takes at `sizes`."""
    fixed = {
        name: size for name, size in sizes.items() if size < 2 or len(declaration.dims[name]) == 1
    }
    carriers = {name: carrier(value) for name, value in declaration.integers_at(sizes).items()}
    inputs = declaration.example(sizes) | carriers
    args, kwargs = bind(module, inputs)
    shapes: Any = _dynamic_shapes(declaration, fixed, inputs)
    with (
        report_caught_failures(),
        _explain_failure(sizes),
        unpack_carriers(module, (args, kwargs), carriers.values()),
        record_assignments(module),
        recurrent_shapes(),
        clamped_slices(),
        inference(),
        record_autocast(),
        expanding(cast_to_default_dtype),
        refuse_lasting_default_dtype(),
        # By default export assumes, with no guard, that no size is 0 or 1.
        mock.patch.object(torch.fx.experimental._config, "backed_size_oblivious", True),
        _GuardSqueezes(),
        RefuseGenerators(),
        _full_ranges(),
        _tolerate_guards() as environments,
    ):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes, strict=False)
    refuse_implicit_autocast(program)
    symbols = _declared_symbols(environments[-1], declaration)
    return Trace(program, fixed, symbols, _guards(environments[-1], symbols))


def _dynamic_shapes(
    declaration: Declaration, fixed: Sizes, inputs: Mapping[str, Any]
) -> ShapesCollection:
    dims = {
        name: Dim(_export_name(name), min=values[0], max=values[-1])
        for name, values in declaration.dims.items()
        if name not in fixed
    }
    shapes = ShapesCollection()
    for name, declared in declaration.axes.items():
        axes = {}
        for index, axis in enumerate(declared):
            if axis.dim in dims:
                dim = dims[axis.dim]
                dim = dim * axis.scale if axis.scale != 1 else dim
                axes[index] = dim + axis.offset if axis.offset else dim
        shapes[inputs[name]] = axes
    return shapes


def _export_name(dim: str) -> str:
    """Export passes names through sympify, where N, S and Q already mean something."""
    return f"dim_{dim}"


class _GuardSqueezes(TorchFunctionMode):
    """Size-obliviously, `squeeze` keeps a dynamic axis with no guard, even where it is 1."""

    def __torch_function__(
        self,
        func: Any,
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in (torch.squeeze, torch.Tensor.squeeze, torch.Tensor.squeeze_):
            leaves = pytree.tree_leaves((args, kwargs))
            tensor = next(filter(torch.is_tensor, leaves))
            axes = [leaf for leaf in leaves if leaf is not tensor]
            for axis in axes or range(tensor.dim()):
                size = tensor.shape[axis] if tensor.dim() else None
                if isinstance(size, torch.SymInt) and size.node.has_hint():
                    bool(size == 1)  # Asking records the guard.
        return func(*args, **kwargs)


def _full_ranges() -> contextlib.AbstractContextManager[object]:
    """Even size-obliviously, a dimension that is no axis's size, as in "2*n", would start at 2."""
    create = ShapeEnv.create_symbol

    def create_symbol(self: ShapeEnv, val: int, source: Source, *args: Any, **kwargs: Any) -> Any:
        if isinstance(source, ConstantSource):
            kwargs["do_not_specialize_zero_one"] = True
        return create(self, val, source, *args, **kwargs)

    return mock.patch.object(ShapeEnv, "create_symbol", create_symbol)


@contextlib.contextmanager
def _tolerate_guards() -> Iterator[list[ShapeEnv]]:
    """Lets export narrow the declared ranges, and makes each guard remember the model's line."""
    solve = torch.export._trace.produce_guards_and_solve_constraints
    environments = []

    def tolerant_solve(*, fake_mode: Any, **kwargs: Any) -> None:
        environments.append(fake_mode.shape_env)
        with contextlib.suppress(ConstraintViolationError):
            solve(fake_mode=fake_mode, **kwargs)

    def locate(self: ShapeEnv, framework_loc: str | None = None) -> SLoc:
        line = current_line()
        frame = FrameSummary(line.file, line.number, "", lookup_line=False) if line else None
        return SLoc(frame, None)

    with (
        mock.patch.object(torch.export._trace, solve.__name__, tolerant_solve),
        mock.patch.object(ShapeEnv, "_get_sloc", locate),
    ):
        yield environments


@contextlib.contextmanager
def _explain_failure(sizes: Sizes) -> Iterator[None]:
    try:
        # A failed export prints its partial graph.
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    except CaptureError:
        raise
    except GuardOnDataDependentSymNode as error:
        raise error_from(
            error,
            "This branches on a tensor's value, which is not known until the model runs.",
            BRANCH_ADVICE,
        ) from error
    except Exception as error:
        if "in output, which is not a known type" in str(error):
            raise CaptureError(
                f"The model returns an object that export cannot take apart: {summary(error)}\n"
                "Return only tensors, and tuples, lists and dicts of them. For a Hugging Face "
                'model that returns its cache, add "use_cache": "False" to inputs.'
            ) from error
        raise error_from(
            error,
            f"At {describe_sizes(sizes)}, export failed with {summary(error)}",
            "The model must accept every shape that inputs and dims declare." + untested_note(),
        ) from error


def _declared_symbols(
    environment: ShapeEnv, declaration: Declaration
) -> dict[sympy.Symbol, sympy.Expr]:
    """Export makes a symbol for each dynamic axis, and for a dimension that is no axis's size."""
    meanings = {_export_name(name): dim_symbol(name) for name in declaration.dims}
    symbols = {}
    for symbol, sources in environment.var_to_sources.items():
        for source in sources:
            name = environment.source_name_to_debug_name.get(source.name, source.name)
            with contextlib.suppress(sympy.SympifyError):
                size = sympy.sympify(name, locals=meanings)
                if size.free_symbols <= set(meanings.values()):
                    symbols[symbol] = size
    return symbols


def _guards(environment: ShapeEnv, symbols: Mapping[sympy.Symbol, sympy.Expr]) -> list[Guard]:
    guards = []
    for guard in environment.guards:
        frame = guard.sloc.framework_loc
        line = None
        if isinstance(frame, FrameSummary) and frame.lineno:
            line = SourceLine(frame.filename, frame.lineno)
        if not guard.expr.free_symbols <= symbols.keys():
            raise error_at(
                line,
                f"This depends on {guard.expr}, which is no condition on the declared dimensions.",
                "Make it depend on the inputs' sizes alone.",
            )
        guards.append(Guard(guard.expr.xreplace(symbols), line))
    return guards
