"""Seeded random programs, written as Python so that a failure prints its own reproducer.

Inputs are small whole numbers. Values made from those by exact arithmetic are bit for bit eager's,
so comparisons and casts of them cannot tip the other way. Rounded values only go on to operators
that do not magnify an error.
"""

import random
from dataclasses import dataclass

import torch

DTYPES = [torch.float32] * 5 + [torch.float16, torch.bfloat16, torch.float64]
DTYPES += [torch.int64, torch.int32, torch.int8, torch.uint8, torch.bool]
# Around the widths of a vector, a warp, a team and a row that is held in registers.
SIZES = [1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 24, 33, 64, 70, 132, 520, 2052, 8200]
MAX_ELEMENTS = 20_000
LAYOUTS = ["contiguous"] * 3 + ["transposed", "stepped", "offset"]

# {a} is the operand, {b} one that broadcasts with it, {d} and {e} dimensions, {k} 1 to 3.
VIEWS = [
    "{a}.transpose({d}, {e})",
    "{a}.permute({order})",
    "{a}.movedim({d}, -1)",
    "{a}.unsqueeze({d})",
    "{a}.flatten({d})",
    "{a}.reshape(-1, {a}.shape[{d}])",
    "{a}.unflatten({d}, (-1, 2))",
    "{a}.select({d}, -1)",
    "{a}[{before}{k}:]",
    "{a}[{before}:-{k}]",
    "{a}[{before}::{k}]",
    "{a}[{before}1::2]",
    "{a}.chunk(2, {d})[-1]",
    "{a}.diagonal(1, {d}, {e})",
    "{a}.unsqueeze(0).expand({k}, *{a}.shape)",
    "{a}.contiguous()",
    "{a}.unfold({d}, 2, 2)",
]
MOVES = [
    "{a}.clone()",
    "{a}.flip({d})",
    "{a}.roll({k}, {d})",
    "{a}.repeat_interleave({k}, {d})",
    "{a}.tile({k})",
    "{a}.tril({k} - 2)",
    "F.pad({a}, ({k}, 1))",
    "F.pad({a}, (-1, {k}, 0, 4), value=1)",
    "F.pad({a}, (1, 1), mode='reflect')",
    "torch.cat([{a}, {a}.flip({e})], {d})",
    "{a}.index_select({d}, torch.arange({a}.shape[{d}]).flip(0) // {k})",
    "{a}[{before}torch.arange(3) % 2 - 1]",
    "{a}.amax({d})",
    "{a}.amin(({d}, -1), keepdim=True)",
    "F.max_pool1d({a}, 3, 2, 1)",
    "{a} * 2",
    "{a}.abs()",
]
EXACT = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} + {k}",
    "{a} // 2",
    "{a} % 3",
    "{a} > {b}",
    "{a}.relu()",
    "{a}.to({dtype})",
    "{a}.masked_fill({b} > 0, 1)",
    "torch.maximum({a}, {b})",
    "torch.where({a} == {b}, {a}, {k})",
    "torch.cat([{a}, {b}], {d})",
    "torch.stack([{a}, {b}], {d})",
    "torch.cat([{a}.amax({e}, True), {b}.sum({e}, True), {a}.sum({e}, True)], {d})",
    "{a} + torch.cat({a}.chunk(2, {d})[::-1], {d}) * {b}",
    "{a}.gather({d}, ({a} > 0).long() * ({a}.shape[{d}] - 1))",
    "{a} + torch.arange({a}.shape[-1]) % 5",
    "{a}.sum({d})",
    "{a}.sum(({d}, {e}), keepdim=True)",
    "{a}.sum()",
    "{a} - {a}.amax({d}, keepdim=True)",
    "{a} + {a}.sum({d}, keepdim=True)",
    "{a}.argmax({d})",
    "{a}.min({d}).indices",
    "{a}.any({d})",
    "{a}.sort({d}).values",
    "{a}.float() @ {b}.float().mT.sign()",
]
ROUNDED = [
    "{a}.softmax({d})",
    "({a} + {b}).log_softmax({d})",
    "torch.cat([{a}.softmax({e}), {a} * 2, {b}.softmax(-1)], {d})",
    "{a}.softmax({d}) * {b}.softmax({d})",
    "{a}.mean({d})",
    "{a}.var({d}, correction=0)",
    "{a}.sigmoid()",
    "F.gelu({a})",
    "F.layer_norm({a} + {b}, {a}.shape[-1:])",
    "F.normalize({a}, dim={d})",
    "F.avg_pool1d({a}, 2, 1, 1)",
]
# {b} is never the destination's own memory: eager leaves that undefined.
WRITES = [
    "{a}.add_({b})",
    "{a}.mul_(2)",
    "{a}.relu_()",
    "{a}.copy_({b})",
    "{a}.masked_fill_({b} > 0, 1)",
    "{a}[{before}{k}:].zero_()",
    "{a}[{before}::2].add_(1)",
    "{a}.select({d}, 0).fill_(1)",
    "{a}.transpose({d}, {e}).mul_(2)",
    "{a}.copy_({a}.flip({d}))",
    "{a}.index_copy_({d}, torch.arange(1), {a}.amax({d}, keepdim=True))",
    "{a}.index_fill_({d}, torch.arange(1), 1)",
]


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple
    dtype: torch.dtype
    layout: str

    def make(self, seed, resize=lambda size: size):
        shape = [resize(size) for size in self.shape]
        low = 0 if self.dtype in (torch.uint8, torch.bool) else -3
        values = torch.randint(low, 4, shape, generator=torch.Generator().manual_seed(seed))
        values = values.to(self.dtype)
        if self.layout == "transposed" and len(shape) > 1:
            return values.transpose(0, -1).contiguous().transpose(0, -1)
        if self.layout == "stepped":
            return torch.stack([values, values], -1)[..., 0]
        if self.layout == "offset":
            return torch.cat([values.new_zeros(1), values.flatten()])[1:].view(shape)
        return values


class RandomGraph:
    def __init__(self, seed):
        self.seed = seed
        self._random = random.Random(seed)
        self.inputs = self._draw_inputs()
        self._values = dict(zip(self._names(), self.arguments(), strict=True))
        self._rounded = set()
        self._lines = []
        wanted = self._random.randint(2, 8)
        while len(self._lines) < wanted:
            self._try_to_add()
        names = list(self._values)
        results = sorted({names[-1], self._random.choice(names)})
        body = [*self._lines, f"return {', '.join(results)}"]
        self.source = "\n    ".join([f"def graph({', '.join(self._names())}):", *body])
        scope = {"torch": torch, "F": torch.nn.functional}
        exec(self.source, scope)
        self.function = scope["graph"]

    def __str__(self):
        return "\n".join([f"seed {self.seed}", *map(str, self.inputs), self.source])

    def arguments(self, resize=lambda size: size):
        return [spec.make(self.seed + n, resize) for n, spec in enumerate(self.inputs)]

    def _names(self):
        return [spec.name for spec in self.inputs]

    def _draw_inputs(self):
        draw = self._random
        shape = [MAX_ELEMENTS + 1]
        while torch.Size(shape).numel() > MAX_ELEMENTS:
            shape = draw.choices(SIZES, k=draw.randint(1, 4))
        second = [size if draw.random() < 0.7 else 1 for size in shape][draw.randint(0, 1) :]
        dtypes = [draw.choice(DTYPES)] * 2 if draw.random() < 0.7 else draw.choices(DTYPES, k=2)
        return [
            Input(name, tuple(sizes), dtype, draw.choice(LAYOUTS))
            for name, sizes, dtype in zip("xy", (shape, second), dtypes, strict=True)
        ]

    def _try_to_add(self):
        draw, values = self._random, self._values
        a = draw.choice([*values, *[list(values)[-1 if self._lines else 0]] * 6])
        b = draw.choice([name for name in values if name not in self._rounded])
        families = [VIEWS, MOVES] if a in self._rounded else [VIEWS, MOVES, EXACT, ROUNDED, WRITES]
        family = draw.choices(families, [3, 2, 4, 1, 2][: len(families)])[0]
        if family is WRITES and 0 in values[a].stride():
            return
        if family is WRITES and values[a].untyped_storage() is values[b].untyped_storage():
            b += ".clone()"
        rank = max(values[a].dim(), 1)
        d = draw.randrange(rank)
        code = draw.choice(family).format(
            a=a,
            b=b,
            d=d,
            e=draw.randrange(rank),
            k=draw.randint(1, 3),
            before=":, " * d,
            order=draw.sample(range(rank), rank),
            dtype=draw.choice([t for t in DTYPES if t.is_floating_point or t == torch.bool]),
        )
        try:
            value = eval(code, {"torch": torch, "F": torch.nn.functional}, values)
        except (RuntimeError, IndexError, ValueError):
            return
        if value.numel() > 4 * MAX_ELEMENTS or value.dim() > 6:
            return
        name = f"t{len(self._lines)}"
        values[name] = value
        self._lines.append(f"{name} = {code}")
        if family is ROUNDED or a in self._rounded:
            self._rounded.add(name)
