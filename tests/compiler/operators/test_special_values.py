"""Elementwise operators on every pair of awkward numbers, and on every pair of dtypes.

The calls of one test share their inputs, so that few kernels compute them all.
"""

import itertools
import math
import os

import harness
import pytest
import torch
from compiler.operators.declined import FUSED_DTYPES
from compiler.operators.sample import Sample
from compiler.operators.tables import schemas, tables
from torch.nn import functional

from stoker_capture import eager

EVERYTHING = "STOKER_OPERATOR_SAMPLES" in os.environ
NOT_ELEMENTWISE = ("diff", "glu", "outer", "prelu")
aten = torch.ops.aten

pytestmark = pytest.mark.filterwarnings("ignore")


def dtype_id(dtype):
    return str(dtype).removeprefix("torch.")


def awkward(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        info = torch.iinfo(dtype)
        numbers = [0, 1, 2, 7, -1, -2, -7, info.bits - 1, info.bits, info.min, info.max]
        return torch.tensor(numbers).to(dtype)
    info = torch.finfo(dtype)
    magnitudes = [0, info.tiny, 1e-3, 0.5, 1, 2.5, 3, 7, 30, 100, 1000, info.max, math.inf]
    numbers = [math.nan, *magnitudes, *(-float(x) for x in magnitudes)]
    return torch.tensor(numbers, dtype=torch.float64).to(dtype)


def elementwise_operators(arity):
    """The overloads that need this many tensors and nothing else, one for each rule's name."""
    chosen = {}
    for op, schema in schemas().items():
        _, name, overload = op.split(".")
        family = tables().families.get(name) if name not in NOT_ELEMENTWISE else None
        required = [str(a.type) for a in schema.arguments if not a.has_default_value()]
        if family in ("Arithmetic", "Activations") and required == ["Tensor"] * arity:
            if not schema.is_mutable and str(schema.returns[0].type) == "Tensor":
                chosen.setdefault(name, getattr(getattr(aten, name), overload))
    return dict(sorted(chosen.items()))


def accepted(calls, *tensors):
    return {name: call for name, call in calls.items() if Sample(name, call, tensors).calls}


def run(calls, tensors, folder):
    function = lambda *args: [call(*args) for call in calls.values()]
    compiled = harness.compile_model(function, folder, tensors)
    assert compiled.report["fallback_ops"] == []
    model = compiled.load()
    results = model(*tensors)
    model.check()
    return dict(zip(calls, results, strict=True))


# Which zero these give for two zeros, or for an exact multiple, varies between eager's own kernels.
EITHER_ZERO = ("max", "min", "clamp", "clip", "relu", "hard", "remainder", "softshrink", "sigmoid")


def mismatches(name, call, tensors, got):
    """The definition of "matches eager", held for each element, so that large ones hide nothing."""
    expected = call(*tensors)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return [f"{name} gives {got.dtype} {got.shape}, not {expected.dtype} {expected.shape}"]
    good = got == expected
    exact = expected
    if expected.is_floating_point():
        # Gaps keep eager off its vector loops, whose fmod gives NaN for a huge quotient.
        exact = call(*(torch.stack([x, x], -1)[..., 0] for x in eager.widen(tensors))).double()
        error, eager_error = ((x.double() - exact).abs() for x in (got, expected))
        # A result may cancel against terms as large as 1, or as its input if that is smaller.
        scale = exact.abs().maximum(tensors[0].double().abs().clamp(max=1))
        allowed = eager.ERROR_FACTOR * eager_error + eager.FLOORS[got.dtype] * scale
        good |= (error <= allowed) & allowed.isfinite()
        # Where eager overflows on the way, the true result is right too.
        for reference in (expected, exact.to(got.dtype)):
            good |= (got == reference) | (got.isnan() & reference.isnan())
        if not any(part in name for part in EITHER_ZERO):
            zeros = (got == 0) & (expected == 0) & (exact == 0)
            good &= (
                ~zeros | (got.signbit() == expected.signbit()) | (got.signbit() == exact.signbit())
            )
    columns = torch.broadcast_tensors(got, expected, exact, *tensors)
    rows = zip(*(column[~good].tolist() for column in columns), strict=True)
    return [
        f"{name}{tuple(args)} is {ours}, but {theirs} in eager and {true} in float64"
        for ours, theirs, true, *args in itertools.islice(rows, 3)
    ]


def check(calls, tensors, folder):
    calls = accepted(calls, *tensors)
    results = run(calls, tensors, folder)
    failures = [m for n, call in calls.items() for m in mismatches(n, call, tensors, results[n])]
    assert not failures, "\n".join(failures)


WITH_OPTIONS = {
    "gelu tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "softplus": lambda x: functional.softplus(x, 2, 5),
    # A limit that half types hold, since CUDA rounds it to them and the CPU does not.
    "threshold": lambda x: functional.threshold(x, 0.5, 9),
    "logit": lambda x: x.logit(0.01),
    "round": lambda x: x.float().round(decimals=1),
    "nan_to_num": lambda x: x.nan_to_num(1, 2, 3),
    "clamp": lambda x: x.clamp(1, 7),
    "clamp crossed": lambda x: x.clamp(7, 1),
    "clamp to NaN": lambda x: x.clamp(max=math.nan),
    "bool": lambda x: x.bool(),
    "half": lambda x: x.half(),
    "bfloat16": lambda x: x.bfloat16(),
    "2 ** x": lambda x: 2**x,
    "3 - x": lambda x: 3 - x,
    "x < 0.001": lambda x: x < 0.001,
    "x == -1": lambda x: x == -1,
    "x > 300": lambda x: x > 300,
    **{f"x ** {n}": lambda x, n=n: x**n for n in (0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 2.5)},
}

SLICE = (torch.float32, torch.bfloat16, torch.int8)


@pytest.mark.parametrize("dtype", FUSED_DTYPES if EVERYTHING else SLICE, ids=dtype_id)
def test_functions_of_one_number(dtype, tmp_path):
    options = {f"{name} with options": call for name, call in WITH_OPTIONS.items()}
    check(elementwise_operators(1) | options, (awkward(dtype),), tmp_path)


def pairs(first, second):
    """An integer is never divided by zero, which is an error."""
    columns = torch.cartesian_prod(torch.arange(len(first)), torch.arange(len(second))).T
    a, b = first[columns[0]], second[columns[1]]
    return a, b, b if b.is_floating_point() else b.masked_fill((b == 0) | (b == -1), 1)


def binary_calls(operators):
    divides = lambda name: name in ("floor_divide", "remainder", "fmod", "trunc")
    operators = operators | {"trunc": lambda a, b: torch.div(a, b, rounding_mode="trunc")}
    return {
        name: lambda a, b, divisor, name=name, op=op: op(a, divisor if divides(name) else b)
        for name, op in operators.items()
    }


@pytest.mark.parametrize("dtype", FUSED_DTYPES if EVERYTHING else SLICE, ids=dtype_id)
def test_functions_of_two_numbers(dtype, tmp_path):
    check(binary_calls(elementwise_operators(2)), pairs(awkward(dtype), awkward(dtype)), tmp_path)


PROMOTING = {
    "add": torch.add,
    "mul": torch.mul,
    "div": torch.div,
    "lt": torch.lt,
    "eq": torch.eq,
    "where": lambda a, b: torch.where(a > 2, a, b),
    "add_": lambda a, b: a.clone().add_(b),
    "mul_": lambda a, b: a.clone().mul_(b),
}


@pytest.mark.parametrize("dtype", FUSED_DTYPES if EVERYTHING else [torch.float16], ids=dtype_id)
def test_promotion(dtype, tmp_path):
    """Against a tensor of each other dtype, one of rank 0, and each kind of Python number."""
    numbers = torch.tensor([0, 1, 2.7, 3, 100.3, 127, 255, 2049, -3])
    values = lambda dtype: (numbers if dtype.is_floating_point else numbers.long()).to(dtype)
    others = [values(other).roll(1) for other in FUSED_DTYPES]
    seconds = {repr(number): lambda args, number=number: number for number in (True, 3, 2.7)}
    for n, other in enumerate(FUSED_DTYPES):
        seconds[f"{other}[]"] = lambda args, n=n: args[n][3]
        seconds[f"{other}"] = lambda args, n=n: args[n]
    calls = {
        f"{name} with {kind}": lambda a, *args, op=op, second=second: op(a, second(args))
        for kind, second in seconds.items()
        for name, op in PROMOTING.items()
    }
    check(calls, (values(dtype), *others), tmp_path)


@pytest.mark.parametrize("dtype", FUSED_DTYPES[:4] if EVERYTHING else SLICE[:1], ids=dtype_id)
def test_rows_with_nan_and_infinities(dtype, tmp_path):
    numbers = torch.tensor([math.nan, math.inf, -math.inf, 0, 1, -2.5], dtype=dtype)
    rows = torch.cartesian_prod(numbers, numbers, numbers)
    names = "sum prod mean amax amin argmax argmin any all count_nonzero logsumexp var std softmax"
    calls = {name: lambda x, name=name: getattr(x, name)(1) for name in names.split()}
    calls["log_softmax"] = lambda x: x.log_softmax(1)
    calls["safe softmax"] = lambda x: aten._safe_softmax(x, 1)
    calls["layer norm"] = lambda x: functional.layer_norm(x, [3])
    calls["rms norm"] = lambda x: functional.rms_norm(x, [3], eps=1e-5)
    for order in (0, 1, 2, 3, -1, math.inf, -math.inf):
        calls[f"norm {order}"] = lambda x, order=order: torch.linalg.vector_norm(x, order, 1)
    results = run(calls, (rows,), tmp_path)
    comparisons = [
        eager.compare_output(name, results[name], call(rows), call(rows.double()))
        for name, call in calls.items()
    ]
    assert [str(comparison) for comparison in comparisons if not comparison.matches] == []
