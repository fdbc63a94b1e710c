"""Searches the declared ranges for sizes that no captured program accepts."""

import itertools
import logging
import math
from collections.abc import Callable, Mapping, Sequence

import sympy
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from stoker_capture.declaration import Declaration, Sizes, dim_symbol

type Box = Mapping[str, range]
# The sizes at which all of these conditions hold.
type Region = Sequence[sympy.Basic]

# Intervals settle most boxes at once. Where they cannot, as for `n % 2`, small ones are enumerated.
_ENUMERATED_POINTS = 1 << 16
_MOST_BOXES = 1024


def truth_in(condition: sympy.Basic, box: Box) -> bool | None:
    """True or False if `condition` provably is that all over `box`."""
    ranges = {dim_symbol(name): ValueRanges(sizes[0], sizes[-1]) for name, sizes in box.items()}
    bounds = bound_sympy(condition, ranges)
    return bool(bounds.lower) if bounds.lower == bounds.upper else None


def holds(region: Region, sizes: Sizes) -> bool:
    return _membership([region], list(sizes))(*sizes.values())


def find_uncovered(regions: Sequence[Region], declaration: Declaration) -> Sizes | None:
    """Sizes outside all `regions`, and otherwise typical, so that a program for them is general."""
    found = _search(regions, declaration.dims)
    if found is None:
        return None
    for name, typical in declaration.typical_sizes().items():
        values = declaration.dims[name]
        for size in (typical, typical + 1, values[-1], 3, 2):
            if size in values and not any(holds(r, {**found, name: size}) for r in regions):
                found = {**found, name: size}
                break
    return found


def _search(regions: Sequence[Region], whole: Box) -> Sizes | None:
    boxes = [whole]
    for _ in range(_MOST_BOXES):
        box = boxes.pop()
        undecided = _undecided(regions, box)
        if all(undecided):
            symbols = set().union(*(c.free_symbols for region in undecided for c in region))
            names = [name for name in box if dim_symbol(name) in symbols]
            if math.prod(len(box[name]) for name in names) > _ENUMERATED_POINTS:
                boxes += _halves(box, max(names, key=lambda name: len(box[name])))
            elif (point := _first_outside(undecided, box, names)) is not None:
                return point
        if not boxes:
            return None
    logging.getLogger(__name__).warning(
        "warning: The declared ranges are too wide to check in full. "
        "Should the captured programs not cover a shape, it will be refused when it is used."
    )
    return None


def _undecided(regions: Sequence[Region], box: Box) -> list[Region]:
    """What is left of `regions` inside `box`. An empty region stands for all of it."""
    remaining: list[Region] = []
    for region in regions:
        truths = {condition: truth_in(condition, box) for condition in region}
        if False not in truths.values():
            remaining.append([condition for condition in region if truths[condition] is None])
    return remaining


def _halves(box: Box, name: str) -> list[Box]:
    middle = len(box[name]) // 2
    return [{**box, name: box[name][middle:]}, {**box, name: box[name][:middle]}]


def _first_outside(regions: Sequence[Region], box: Box, names: list[str]) -> Sizes | None:
    inside = _membership(regions, names)
    for point in itertools.product(*(box[name] for name in names)):
        if not inside(*point):
            return {name: box[name][0] for name in box} | dict(zip(names, point, strict=True))
    return None


def python_text(condition: sympy.Basic, spellings: Mapping[str, str]) -> str:
    """`condition` as PyTorch writes guards, with each dimension spelled as given."""
    printer = PythonPrinter()
    printer._print_Symbol = lambda symbol: spellings[symbol.name]
    return str(printer.doprint(condition))


def _membership(regions: Sequence[Region], names: list[str]) -> Callable[..., bool]:
    """Compiles the union of `regions`: substituting into sympy takes a thousand times as long."""
    spellings = {name: f"size{index}" for index, name in enumerate(names)}
    tests = [
        " and ".join(f"({python_text(condition, spellings)})" for condition in region) or "True"
        for region in regions
    ]
    source = f"lambda {', '.join(spellings.values())}: {' or '.join(tests) or 'False'}"
    return eval(source, {**SYMPY_INTERP, "math": math})
