"""Latency and bandwidth, beside eager and torch.compile.

Jobs compile side by side, and then take turns to measure on a machine that is otherwise idle.
"""

import functools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import torch
from building import Reference
from torch._dynamo.utils import counters
from workloads import PATTERNS, Workload

from gpu_kit.target import WARM_UP_CALLS, Target, turn_off_tf32
from gpu_kit.worker import Session

type Call = Callable[[], torch.Tensor]

# The share of a part's time after which a compile is given up, so that the rest can be measured.
COMPILING = 0.75
# Five times an H100's L2 cache.
INPUT_BYTES = 256 << 20
COLUMNS = 4096
SAMPLING_SECONDS = 0.2
CALLS_IN_A_BURST = 40


def _prepare(
    session: Session, target: Target, case: str, workload: Workload, contenders: Sequence[str]
) -> tuple[Workload, dict[str, Call]]:
    """Returns the workload on the device, and a warm call for each contender that works."""
    placed = target.place(workload)
    bundle = functools.cache(lambda: target.build(workload))
    creators: dict[str, Callable[[], Callable[..., torch.Tensor]]] = {
        "eager": lambda: placed.module,
        "stoker": lambda: target.load(bundle(), workload),
        "stoker graphs": lambda: target.load(bundle(), workload, cuda_graphs=True),
        "compile": lambda: torch.compile(placed.module, dynamic=False),
        "compile graphs": lambda: torch.compile(
            placed.module, dynamic=False, mode="reduce-overhead"
        ),
    }
    calls: dict[str, Call] = {}
    for name in contenders:
        with (
            session.case(case, name, quiet=True),
            session.time_limit(COMPILING),
            target.replay_required(),
        ):
            call = functools.partial(creators[name](), *placed.args)
            for _ in range(WARM_UP_CALLS):
                call()
            target.synchronize()
            calls[name] = call
    return placed, calls


def _verified(
    session: Session, case: str, placed: Workload, calls: dict[str, Call]
) -> dict[str, Call]:
    """A wrong answer gets no time."""
    reference = Reference(placed.module, placed.args)
    right = {name: call for name, call in calls.items() if not name.startswith("stoker")}
    for name in calls.keys() - right.keys():
        with session.case(case, name, quiet=True):
            reference.require_match(calls[name]())
            right[name] = calls[name]
    return {name: right[name] for name in calls if name in right}


def _samples(target: Target, call: Callable[[], object], burst: int) -> Iterator[float]:
    """Wall-clock seconds for each call, in bursts that start and end with an idle device."""
    call()
    target.synchronize()
    end, count = time.perf_counter() + SAMPLING_SECONDS, 0
    while (start := time.perf_counter()) < end or count < 3:
        for _ in range(burst):
            call()
        target.synchronize()
        yield (time.perf_counter() - start) / burst
        count += 1


def latency(session: Session, name: str, dtype: str, batch: int) -> None:
    target = Target(session)
    turn_off_tf32()
    case = f"{name} {dtype} batch {batch}"
    workload = target.model(name, dtype, batch=target.size(batch, min(batch, 2)))
    contenders = ("eager", "stoker", "stoker graphs", "compile", "compile graphs")
    placed, calls = _prepare(session, target, case, workload, contenders)
    session.take_machine()
    for contender, call in _verified(session, case, placed, calls).items():
        with session.case(case, contender) as record:
            seconds = list(_samples(target, call, burst=1))
            low, median, high = statistics.quantiles(seconds, n=4)
            record.figures = {"microseconds": median * 1e6, "spread": (high - low) / median}
            if contender == "compile graphs" and counters["inductor"]["cudagraph_skips"]:
                record.detail = "Inductor left some of it out of its CUDA graph"


def _bytes_per_second(target: Target, call: Callable[[], object], moved: int) -> float:
    return moved / statistics.median(_samples(target, call, target.size(CALLS_IN_A_BURST, 1)))


def bandwidth(session: Session, name: str) -> None:
    """Every contender is credited with the same bytes: each input and the output, once."""
    target = Target(session)
    prepared = {}
    for dtype in (torch.float32, torch.bfloat16):
        case = f"{name} {str(dtype).removeprefix('torch.')}"
        size = target.size((INPUT_BYTES // (COLUMNS * dtype.itemsize), COLUMNS), (32, 128))
        workload = PATTERNS[name](dtype, *size)
        prepared[case] = _prepare(session, target, case, workload, ("eager", "stoker", "compile"))
        torch.cuda.empty_cache()
    session.take_machine()
    for case, (placed, calls) in prepared.items():
        source = placed.args[0]
        copy = functools.partial(torch.empty_like(source).copy_, source)
        peak = _bytes_per_second(target, copy, 2 * source.nbytes)
        moved = sum(x.nbytes for x in (*placed.args, placed.module(*placed.args)))
        for contender, call in _verified(session, case, placed, calls).items():
            with session.case(case, contender) as record:
                rate = _bytes_per_second(target, call, moved)
                record.figures = {"gigabytes_per_second": rate / 1e9, "share_of_copy": rate / peak}
