"""The `inputs`, `dims` and `flags` that a user declares for a model."""

import ast
import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import sympy
import torch

from stoker_capture.errors import CaptureError

# A value for each named dimension.
type Sizes = Mapping[str, int]

_SHORT_DTYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
}
_TYPE = re.compile(r"(?:torch\.)?(\w+)\[(.*)\]")
_AXIS = re.compile(r"(?:(?P<before>\d+)\*)?(?P<dim>[A-Za-z_]\w*)(?:\*(?P<after>\d+))?([+-]\d+)?")


def dim_symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, integer=True, nonnegative=True)


def parse_range(text: str, where: str) -> range:
    """Reads "1..64", which includes both ends, or a single number."""
    match = re.fullmatch(r"\s*(-?\d+)\s*(?:\.\.\s*(-?\d+)\s*)?", text)
    values = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
    if not values:
        raise CaptureError(f'{where} is "{text}". Write the least and the greatest: "1..64".')
    return values


def describe_sizes(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items()) or "the declared shapes"


@dataclass(frozen=True)
class Axis:
    """A size of `scale * dim + offset`, or of `offset` alone."""

    dim: str | None
    scale: int = 1
    offset: int = 0

    @staticmethod
    def parse(text: str) -> "Axis | None":
        text = re.sub(r"\s*([-+*])\s*", r"\1", text.strip())
        if text.isdecimal():
            return Axis(None, offset=int(text))
        match = _AXIS.fullmatch(text)
        if not match:
            return None
        scale = int(match["before"] or 1) * int(match["after"] or 1)
        return Axis(match["dim"], scale, int(match[4] or 0)) if scale else None

    def size(self, sizes: Sizes) -> int:
        return self.offset + (self.scale * sizes[self.dim] if self.dim else 0)

    @property
    def expression(self) -> sympy.Expr:
        return sympy.Integer(self.offset) + (self.scale * dim_symbol(self.dim) if self.dim else 0)

    def __str__(self) -> str:
        return str(self.expression).replace(" ", "")


@dataclass(frozen=True)
class TensorType:
    dtype: torch.dtype
    axes: tuple[Axis, ...]

    @staticmethod
    def parse(text: str, where: str) -> "TensorType":
        match = _TYPE.fullmatch(re.sub(r"\s+\[", "[", text.strip()))
        if not match:
            raise CaptureError(
                f'{where} is "{text}". Write a dtype and sizes, such as "f32[batch, 3]", or the '
                'one value that a scalar has, such as "True" or "0.5". For an integer that varies, '
                'write a name from dims. Pass a float that varies as a tensor: "f32[]".'
            )
        dtype = _SHORT_DTYPES.get(match[1], vars(torch).get(match[1]))
        if not isinstance(dtype, torch.dtype):
            raise CaptureError(
                f'{where} has the unknown dtype "{match[1]}". '
                f"Use {', '.join(_SHORT_DTYPES)}, bool, or a name of PyTorch's such as float32."
            )
        axes = []
        for size in match[2].split(",") if match[2].strip() else []:
            if not (axis := Axis.parse(size)):
                raise CaptureError(
                    f'{where} has the size "{size.strip()}". '
                    'Write a number, a name from dims, or a form such as "2*n+1".'
                )
            axes.append(axis)
        return TensorType(dtype, tuple(axes))

    def shape(self, sizes: Sizes) -> list[int]:
        return [axis.size(sizes) for axis in self.axes]


def _parse_scalar(text: str) -> object:
    """Raises ValueError if `text` is none."""
    with contextlib.suppress(SyntaxError, TypeError):
        value = ast.literal_eval(text.strip())
        if value is None or isinstance(value, bool | int | float | str):
            return value
    raise ValueError(text)


def _parse_input(text: str, where: str, dims: Mapping[str, str]) -> object:
    with contextlib.suppress(ValueError):
        return _parse_scalar(text)
    integer = Axis.parse(text)
    return integer if integer and integer.dim in dims else TensorType.parse(text, where)


def _parse_flag(texts: Sequence[str], where: str) -> tuple[object, ...]:
    example = """["False", "True"], ["1", "2"] or ["'sum'", "None"]"""
    try:
        # By their spelling, since True == 1.
        values = {repr(value): value for value in map(_parse_scalar, texts)}
    except ValueError as error:
        raise CaptureError(f"{where} is {list(texts)}. Write Python values: {example}.") from error
    if not values:
        raise CaptureError(f"{where} is empty. List its values: {example}.")
    return tuple(values.values())


@dataclass(frozen=True)
class Declaration:
    inputs: Mapping[str, TensorType]
    dims: Mapping[str, range]
    # Arguments that have one value: True, 3, 0.5, None or "mean".
    scalars: Mapping[str, object] = field(default_factory=dict)
    # Arguments that vary with a dimension.
    integers: Mapping[str, Axis] = field(default_factory=dict)
    # Attributes and arguments that have one of a few values.
    flags: Mapping[str, Sequence[object]] = field(default_factory=dict)

    @staticmethod
    def parse(
        inputs: Mapping[str, str],
        dims: Mapping[str, str],
        flags: Mapping[str, Sequence[str]] | None = None,
    ) -> "Declaration":
        """Sorts each by name: the order in which they were written means nothing."""
        flags = flags or {}
        if both := inputs.keys() & flags.keys():
            raise CaptureError(f"{min(both)} is in both inputs and flags. Remove it from one.")
        values = {n: _parse_input(inputs[n], f'inputs["{n}"]', dims) for n in sorted(inputs)}
        declaration = Declaration(
            {name: value for name, value in values.items() if isinstance(value, TensorType)},
            {name: parse_range(dims[name], f'dims["{name}"]') for name in sorted(dims)},
            {n: value for n, value in values.items() if not isinstance(value, TensorType | Axis)},
            {name: value for name, value in values.items() if isinstance(value, Axis)},
            {name: _parse_flag(flags[name], f'flags["{name}"]') for name in sorted(flags)},
        )
        declaration._check()
        return declaration

    @property
    def axes(self) -> dict[str, tuple[Axis, ...]]:
        """By input. An integer has one."""
        tensors = {name: tensor.axes for name, tensor in self.inputs.items()}
        return tensors | {name: (axis,) for name, axis in self.integers.items()}

    def with_scalars(self, scalars: Mapping[str, object]) -> "Declaration":
        return replace(self, scalars={**self.scalars, **scalars})

    def _check(self) -> None:
        unused = set(self.dims)
        for name, axes in self.axes.items():
            for axis in axes:
                if axis.dim is None:
                    continue
                if axis.dim not in self.dims:
                    raise CaptureError(
                        f'inputs["{name}"] uses "{axis.dim}", which dims lacks. '
                        f'Give it a range: "{axis.dim}": "1..64".'
                    )
                least = self.dims[axis.dim][0]
                if least < 0 or axis.size({axis.dim: least}) < 0:
                    raise CaptureError(
                        f'inputs["{name}"] has a negative size at {axis.dim}={least}. '
                        f'Start dims["{axis.dim}"] higher.'
                    )
                unused.discard(axis.dim)
        if unused:
            raise CaptureError(f'No input uses dims["{min(unused)}"]. Use it, or remove it.')

    def example(self, sizes: Sizes) -> dict[str, object]:
        """Every input, with the tensors uninitialised."""
        tensors = {n: torch.empty(t.shape(sizes), dtype=t.dtype) for n, t in self.inputs.items()}
        return {**tensors, **self.scalars, **self.integers_at(sizes)}

    def integers_at(self, sizes: Sizes) -> dict[str, int]:
        return {name: axis.size(sizes) for name, axis in self.integers.items()}

    def typical_sizes(self) -> dict[str, int]:
        """Sizes inside the ranges that are, where possible, above 1 and different."""
        sizes: dict[str, int] = {}
        for name, values in self.dims.items():
            middle = min(len(values) // 2, 36)
            candidates = [*values[middle : middle + 16], *reversed(values[:middle])]
            plain = (size for size in candidates if size > 1 and size not in sizes.values())
            sizes[name] = next(plain, values[middle])
        return sizes
