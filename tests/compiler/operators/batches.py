"""Runs many samples as one model, which spares an export, a process and most kernels for each."""

import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import harness
import torch
from compiler.operators.declined import is_declined
from compiler.operators.tables import tables

from stoker_capture import eager

SAMPLES_PER_MODEL = 64
RESULTS_PER_KERNEL = 16


class ExportError(Exception):
    """PyTorch cannot export the samples, so they never reach Stoker."""


class Batch:
    """Joins results of one dtype end to end, so that one kernel computes them."""

    def __init__(self, samples):
        self.samples = samples
        self.tensors = [tensor for sample in samples for tensor in sample.tensors]

    def trace(self, *tensors):
        given = iter(tensors)
        by_dtype = defaultdict(list)
        for n, sample in enumerate(self.samples):
            for k, result in enumerate(sample(*itertools.islice(given, len(sample.tensors)))):
                by_dtype[result.dtype].append(((n, k), result))
        groups = [
            group
            for results in by_dtype.values()
            for group in itertools.batched(results, RESULTS_PER_KERNEL)
        ]
        size = lambda value: value if isinstance(value, int) else value.node.hint
        self.layout = [[(key, [*map(size, x.shape)]) for key, x in group] for group in groups]
        return [torch.cat([result.reshape(-1) for _, result in group]) for group in groups]

    def full_shape(self, key, shape):
        """Export does not know a size that depends on data, so that comes from eager."""
        if None not in shape:
            return torch.Size(shape)
        sample = self.samples[key[0]]
        return sample(*harness.clone(sample.tensors))[key[1]].shape

    def separate(self, joined):
        """The results of each sample."""
        results = [{} for _ in self.samples]
        for whole, group in zip(joined, self.layout, strict=True):
            shapes = list(itertools.starmap(self.full_shape, group))
            pieces = whole.split([shape.numel() for shape in shapes])
            for ((n, k), _), shape, piece in zip(group, shapes, pieces, strict=True):
                results[n][k] = piece.reshape(shape)
        return [[result[k] for k in sorted(result)] for result in results]


def references(sample):
    """Eager's results, and its results in float64."""
    expected = sample(*harness.clone(sample.tensors))
    if not any(result.is_floating_point() for result in expected):
        return expected, expected
    wide = eager.widen(harness.clone(sample.tensors))
    try:
        with eager.Float64Results():
            return expected, sample(*wide)
    except (RuntimeError, ValueError):
        # A call that names a narrower dtype has no float64 form, and must match eager to the floor.
        if not any(map(names_a_dtype, sample.calls)):
            raise
        return expected, expected


def names_a_dtype(call):
    return any(isinstance(value, torch.dtype) for value in call.arguments.values())


def differences(sample, results):
    expected, exact = references(sample)
    types = lambda tensors: [(tensor.dtype, tensor.shape) for tensor in tensors]
    if types(results) != types(expected):
        return [f"gives {types(results)}, and eager {types(expected)}"]
    comparisons = map(eager.compare_output, map(str, itertools.count()), results, expected, exact)
    return [str(comparison) for comparison in comparisons if not comparison.matches]


@dataclass
class Outcome:
    failures: list = field(default_factory=list)
    fused: set = field(default_factory=set)  # the rules and library calls that were used
    counts: Counter = field(default_factory=Counter)


class Runner:
    def __init__(self, folder, dynamic=False, compare=differences):
        self.folder = folder
        self.dynamic = dynamic
        self.compare = compare
        self.outcome = Outcome()

    def run(self, samples):
        declined = lambda sample: any(map(is_declined, sample.calls))
        for may_fall_back, group in itertools.groupby(sorted(samples, key=declined), declined):
            for batch in itertools.batched(group, SAMPLES_PER_MODEL):
                self.run_or_halve(batch, may_fall_back)
        print(dict(self.outcome.counts))
        return self.outcome

    def run_or_halve(self, samples, may_fall_back):
        try:
            self.run_together(samples, may_fall_back)
        except Exception as error:
            if len(samples) > 1:
                self.run_or_halve(samples[: len(samples) // 2], may_fall_back)
                self.run_or_halve(samples[len(samples) // 2 :], may_fall_back)
            elif isinstance(error, ExportError):
                print(f"torch.export refuses {samples[0]}: {str(error.__cause__)[:100]!r}")
                self.outcome.counts["refused by torch.export"] += 1
            else:
                self.outcome.failures.append(f"{samples[0]}: {type(error).__name__}: {error}")

    def export(self, batch):
        sizes = [dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in batch.tensors]
        try:
            program = torch.export.export(
                harness.Function(batch.trace),
                tuple(harness.clone(batch.tensors)),
                dynamic_shapes=(tuple(sizes),) if self.dynamic and sizes else None,
            )
            torch.export.save(program, self.folder / "model.pt2")
        except Exception as error:
            raise ExportError from error
        return {str(node.target) for node in program.graph.nodes if node.op == "call_function"}

    def run_together(self, samples, may_fall_back):
        batch = Batch(samples)
        recorded = self.export(batch)
        bundle = self.folder / "model.stk"
        report = harness.compile_archives([self.folder / "model.pt2"], bundle)
        model = harness.Compiled(torch.nn.Module(), bundle, report).load()
        with torch.no_grad():
            results = batch.separate(model(*harness.clone(batch.tensors)))
        model.check()

        failures = [
            f"{sample}: {difference}"
            for sample, result in zip(samples, results, strict=True)
            for difference in self.compare(sample, result)
        ]
        for op in () if may_fall_back else report["fallback_ops"]:
            callers = [str(s) for s in samples if any(call.op == op for call in s.calls)]
            failures.append(f"{op} fell back to ATen, in some of {callers}")
        self.outcome.failures += failures
        fused = {op for op in recorded - set(report["fallback_ops"]) if op.startswith("aten.")}
        self.outcome.fused |= set(map(tables().entry_for, fused))
        self.outcome.counts["left to ATen" if may_fall_back else "fused"] += len(samples)
        self.outcome.counts["kernels"] += report["kernels"]
