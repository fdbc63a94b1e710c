"""Kernels and models against eager on the same device, by the project's rule for "matches"."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from building import Reference
from torch.utils import _pytree as pytree
from workloads import PATTERNS, Workload

from gpu_kit.results import Record
from gpu_kit.target import WARM_UP_CALLS, Target, turn_off_tf32
from gpu_kit.worker import Session
from stoker_capture.eager import randomize

# Rows and columns: rows in a warp, rows in a block, and rows too long for registers.
PATTERN_SIZES = ((4096, 384), (2048, 4096), (32, 16384))
GRAPHS_IN_A_BUNDLE = 10


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: torch.Tensor) -> object:
        return self.function(*args)


def check(target: Target, bundle: Path, workload: Workload, record: Record) -> None:
    turn_off_tf32()
    placed = target.place(workload)
    reference = Reference(placed.module, placed.args)
    model = target.load(bundle, workload)
    result = model(*placed.args)
    model.check()
    record.figures["share_of_allowed_error"] = reference.require_match(result)


def check_replay(target: Target, bundle: Path, workload: Workload) -> None:
    """Each call has new values at a new address, and must leave the earlier results alone."""
    turn_off_tf32()
    placed = target.place(workload)
    calls = [[x.roll(shift, 0) for x in placed.args] for shift in range(WARM_UP_CALLS + 2)]
    with target.replay_required():
        model = target.load(bundle, workload, cuda_graphs=True)
        model.warmup()
        results = [model(*args) for args in calls]
    model.check()
    for args, result in zip(calls, results, strict=True):
        Reference(placed.module, args).require_match(result)


def ragged(workload: Workload) -> Workload:
    """Three less along each dynamic axis, so that no vector kernel's guard holds."""
    args = []
    for x, axes in zip(workload.args, workload.axes, strict=True):
        for axis in axes:
            x = x.narrow(axis, 0, max(x.shape[axis] - 3, 2))
        args.append(x.contiguous())
    return Workload(workload.module, tuple(args), workload.axes)


def patterns(session: Session, dtype: str) -> None:
    target = Target(session)
    for name, create in PATTERNS.items():
        with session.case(f"{name} {dtype}") as record:
            for rows, columns in target.size(PATTERN_SIZES, [(80, 128)]):
                record.figures["size"] = f"{rows} x {columns}"
                workload = create(getattr(torch, dtype), rows, columns)
                check(target, target.build(workload), workload, record)
        with session.case(f"{name} {dtype} dynamic") as record:
            workload = create(getattr(torch, dtype), *target.size((1024, 1024), (80, 128)))
            bundle = target.build(workload, dynamic=True)
            check(target, bundle, workload, record)
            check(target, bundle, ragged(workload), record)


def model(session: Session, name: str, dtype: str) -> None:
    target = Target(session)
    workload = target.model(name, dtype, batch=target.size(8, 3))
    bundle = target.build(workload, dynamic=True)
    with session.case(f"{name} {dtype}") as record:
        check(target, bundle, workload, record)
    with session.case(f"{name} {dtype} ragged") as record:
        check(target, bundle, ragged(workload), record)
    with session.case(f"{name} {dtype} graph replay"):
        check_replay(target, bundle, workload)


def timm_model(session: Session, name: str) -> None:
    import timm

    target = Target(session)
    pixels = target.size(224, 32)
    options: dict[str, Any] = {"img_size": pixels} if name.startswith("vit") else {}
    module = randomize(timm.create_model(name, **options).eval())
    workload = Workload(module, (torch.randn(2, 3, pixels, pixels),), ({},))
    with session.case(name) as record:
        check(target, target.build(workload), workload, record)


def random_graphs(session: Session, name: str, first: int) -> None:
    """The tests' random programs, with every dtype and layout. Eager runs them on the CPU."""
    from random_graphs import RandomGraph

    target = Target(session)
    for start in range(first, first + target.size(100, 1), GRAPHS_IN_A_BUNDLE):
        if start > first and session.has_used(0.4):
            return
        seeds = range(start, start + GRAPHS_IN_A_BUNDLE)
        with session.case(f"{name} graphs {seeds[0]} to {seeds[-1]}"):
            graphs = [RandomGraph(seed) for seed in seeds]
            arguments = [x for graph in graphs for x in graph.arguments()]
            _check_together(target, [graph.function for graph in graphs], arguments)


def _check_together(
    target: Target, functions: Sequence[Callable[..., object]], args: Sequence[torch.Tensor]
) -> None:
    module = Function(lambda *xs: [f(*xs[2 * n : 2 * n + 2]) for n, f in enumerate(functions)])
    reference = Reference(module, args)
    workload = Workload(module, copy.deepcopy(tuple(args)), ())
    model = target.load(target.build(workload), workload)
    result = model(*(x.to(target.torch_device) for x in args))
    model.check()
    reference.require_match(pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, result))
