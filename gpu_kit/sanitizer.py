"""Runs bundles under compute-sanitizer. As a program, this is the process that it watches."""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch

import stoker
from gpu_kit.results import Status
from gpu_kit.worker import Session

_FLAGS = (
    "--launch-timeout=0",  # By default it gives up on a Python that is slow to reach CUDA.
    "--print-limit=10",
    "--report-api-errors=no",  # PyTorch probes the driver with calls that fail.
    "--show-backtrace=device",
    "--target-processes=application-only",
)
_DONE = "every bundle ran"
_CLEAN = re.compile(r"(ERROR SUMMARY: 0 errors|RACECHECK SUMMARY: 0 hazards)")


def _write_calls(session: Session, subject: str) -> None:
    """Puts beside each bundle its weights, and the arguments of its calls."""
    # Not at the top: the watched process should start quickly.
    from workloads import PATTERNS

    from gpu_kit.checks import ragged
    from gpu_kit.target import Target

    target = Target(session)
    if subject == "patterns":
        workloads = [create(torch.bfloat16, 80, 1024) for create in PATTERNS.values()]
    else:
        sizes = {"pixels": 32} if subject == "resnet18" else {"layers": 1, "tokens": 16}
        workloads = [target.model(subject, "bfloat16", batch=2, **sizes)]
    for workload in workloads:
        calls = workload.module.state_dict(), [workload.args, ragged(workload).args]
        torch.save(calls, target.build(workload, dynamic=True).with_suffix(".pt"))


def sanitize(session: Session, tool: str, subject: str) -> None:
    with session.case(f"{tool} {subject}") as record:
        _write_calls(session, subject)
        command = [sys.executable, "-P", "-m", __name__, str(session.folder), session.device]
        if session.device == "cuda":
            command = ["compute-sanitizer", f"--tool={tool}", *_FLAGS, *command]
        # In PyTorch's cached blocks, one tensor's overrun would land unseen in the next.
        env = {**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        result = subprocess.run(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(result.stdout)
        if result.returncode or _DONE not in result.stdout:
            raise AssertionError(f"the bundles did not run to the end\n{result.stdout[:3000]}")
        if session.device != "cuda":
            record.status, record.detail = Status.SKIPPED, "it ran, but without compute-sanitizer"
        elif not _CLEAN.search(result.stdout):
            raise AssertionError(f"{result.stdout.splitlines()[-1]}\n{result.stdout[:3000]}")


def main() -> None:
    folder, device = sys.argv[1:]
    for bundle in sorted(Path(folder).glob("*.stk")):
        weights, calls = torch.load(bundle.with_suffix(".pt"))
        model = stoker.load(bundle, weights=weights, device=device)
        for args in calls:
            model(*(x.to(model.device) for x in args))
        model.check()
    print(_DONE)


if __name__ == "__main__":
    main()
