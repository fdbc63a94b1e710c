"""Exports a model as often as it takes to cover its declared ranges."""

from collections.abc import Sequence
from pathlib import Path

import sympy
from torch import nn
from torch.export import ExportedProgram

from stoker_capture.archive import write_archive
from stoker_capture.constants import align_attributes
from stoker_capture.coverage import Region, find_uncovered, holds, python_text, truth_in
from stoker_capture.declaration import Declaration, Sizes, describe_sizes, dim_symbol
from stoker_capture.errors import CaptureError, error_at
from stoker_capture.export import Guard, Trace, export_at
from stoker_capture.flags import Setting, settings
from stoker_capture.integers import replace_carriers
from stoker_capture.other_calls import check_other_calls
from stoker_capture.paths import guard_source
from stoker_capture.self_test import require_working_capture
from stoker_capture.size_one import size_one_guards
from stoker_capture.snapshot import PythonState
from stoker_capture.versions import is_tested

# Enough for size 1 in three dimensions, or in two with a threshold on one of them.
_MOST_VARIANTS = 8


def capture(
    module: nn.Module, declaration: Declaration, directory: Path, target: str | None = None
) -> list[Path]:
    """Puts `module` in eval mode, and writes its variants to `directory`, the most general first.

    Error messages of the compiled model name `target` as the place where it was declared.
    """
    if not is_tested():
        require_working_capture()
    programs = [
        program
        for setting in settings(module.eval(), declaration.flags)
        for program in _programs(module, declaration.with_scalars(setting.arguments), setting)
    ]
    align_attributes(programs)
    directory.mkdir(parents=True, exist_ok=True)
    dims = {
        name: [str(axis) if axis.dim else None for axis in axes]
        for name, axes in declaration.axes.items()
    }
    notes = {"dims": dims} | ({"target": target} if target else {})
    # The compiler reads them in the order of their names.
    digits = len(str(len(programs) - 1))
    paths = [directory / f"{index:0{digits}}.pt2" for index in range(len(programs))]
    for program, path in zip(programs, paths, strict=True):
        write_archive(program, notes, path)
    return paths


def _programs(
    module: nn.Module, declaration: Declaration, setting: Setting
) -> list[ExportedProgram]:
    try:
        with setting.applied_to(module):
            traces = _cover(module, declaration)
    except CaptureError as error:
        if declaration.flags:
            error.args = (f"With {', '.join(setting.assignments())}: {error}",)
        raise
    for trace in traces:
        # PyTorch's own list leaves out the guards on a dimension that is no axis's size.
        trace.program._guards_code = _guards_code(trace.guards, declaration)
        replace_carriers(trace.program, declaration.integers)
        setting.record_in(trace.program)
    return [trace.program for trace in sorted(traces, key=lambda trace: len(trace.fixed))]


def _cover(module: nn.Module, declaration: Declaration) -> list[Trace]:
    traces: list[Trace] = []
    state = PythonState(module)
    sizes: Sizes | None = declaration.typical_sizes()
    while sizes is not None:
        if len(traces) == _MOST_VARIANTS:
            raise _too_many_variants(traces[-1], sizes)
        with state.restored():
            trace = export_at(module, declaration, sizes)
        trace.guards.extend(size_one_guards(trace, declaration, sizes))
        check_other_calls(module, declaration, sizes, state)
        traces.append(trace)
        sizes = find_uncovered([_region(trace) for trace in traces], declaration)
    return traces


def _region(trace: Trace) -> Region:
    fixed = [sympy.Eq(dim_symbol(name), size) for name, size in trace.fixed.items()]
    return fixed + [guard.condition for guard in trace.guards]


def _too_many_variants(last: Trace, uncovered: Sizes) -> CaptureError:
    failed = (g.line for g in last.guards if g.line and not holds([g.condition], uncovered))
    return error_at(
        next(failed, None),
        f"The model is a different program at too many sizes: {_MOST_VARIANTS} variants still "
        f"do not cover {describe_sizes(uncovered)}.",
        "Replace loops and branches on sizes with tensor operations, or narrow dims. "
        "For int(x) of a size, write torch.sym_int(x).",
    )


def _guards_code(guards: Sequence[Guard], declaration: Declaration) -> list[str]:
    """Python text over the inputs' sizes, for the guards that the ranges do not imply."""
    spellings: dict[str, str] = {}
    axes = [
        (axis, f"{guard_source(name)}.size()[{index}]")
        for name, tensor in declaration.inputs.items()
        for index, axis in enumerate(tensor.axes)
    ]
    axes += [(axis, guard_source(name)) for name, axis in declaration.integers.items()]
    for axis, size in sorted(axes, key=lambda pair: (pair[0].scale, abs(pair[0].offset))):
        if axis.offset:
            size = f"({size} {'-' if axis.offset > 0 else '+'} {abs(axis.offset)})"
        if axis.dim:
            spellings.setdefault(axis.dim, size if axis.scale == 1 else f"({size} // {axis.scale})")
    conditions = dict.fromkeys(guard.condition for guard in guards)
    return [python_text(c, spellings) for c in conditions if not truth_in(c, declaration.dims)]
