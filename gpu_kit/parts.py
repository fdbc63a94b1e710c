"""What the kit runs, in order."""

from collections.abc import Sequence
from dataclasses import dataclass

from workloads import MODELS, PATTERNS

from gpu_kit.jobs import Job

DTYPES = ("float32", "bfloat16")
# Checked, but not timed.
TIMM_MODELS = ("convnext_atto", "mobilenetv3_small_100", "vit_tiny_patch16_224")
# A dtype and a batch.
LATENCY_SETTINGS = (("bfloat16", 1), ("bfloat16", 32), ("float32", 1))
SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
# A cached start finds what the cold one before it left.
STARTS = ("eager", "stoker cold", "stoker cached", "compile cold", "compile cached")


@dataclass(frozen=True)
class Part:
    name: str
    weight: float  # Its share of the time budget.
    stages: Sequence[Sequence[Job]]  # The jobs of a stage run side by side.


def _job(function: str, *arguments: str | int) -> Job:
    name = " ".join(map(str, arguments)) or function.partition(".")[2]
    return Job(name, f"gpu_kit.{function}", arguments)


_CHECKS = [
    *(_job("checks.model", name, dtype) for name in MODELS for dtype in DTYPES),
    *(_job("checks.patterns", dtype) for dtype in DTYPES),
    *(_job("checks.timm_model", name) for name in TIMM_MODELS),
    *(_job("checks.random_graphs", "random", first) for first in (0, 1000)),
    _job("runtime_checks.runtime"),
    _job("runtime_checks.commands"),
    _job("runtime_checks.front_ends"),
]
_SANITIZED = [
    *(_job("sanitizer.sanitize", tool, "patterns") for tool in SANITIZER_TOOLS),
    *(_job("sanitizer.sanitize", "memcheck", name) for name in MODELS),
]
_LATENCIES = [_job("timings.latency", name, *s) for s in LATENCY_SETTINGS for name in MODELS]

PARTS = (
    Part("host", 40, [[_job("host.describe")]]),
    Part("check", 90, [_CHECKS]),
    Part("sanitize", 55, [_SANITIZED]),
    Part("latency", 130, [_LATENCIES]),
    Part("bandwidth", 75, [[_job("timings.bandwidth", name) for name in PATTERNS]]),
    Part("startup", 110, [[_job("startup.start", name, s) for name in MODELS] for s in STARTS]),
)
