"""Checks Stoker against eager on this machine's GPU, then times it beside torch.compile."""

import argparse
import contextlib
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpu_kit import installation
from gpu_kit.jobs import Pool
from gpu_kit.report import write_report
from gpu_kit.results import Results, Status

# Importing PyTorch from a cold disk counts against the budget too.
START = time.monotonic()

import torch  # noqa: E402

from gpu_kit.parts import PARTS, Part  # noqa: E402

# Most parts leave time over, so each may take this much more than its share of what remains.
OVERDRAFT = 1.4


def parse_arguments() -> tuple[argparse.Namespace, list[Part]]:
    names = [part.name for part in PARTS]
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(names)} [all]")
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--out", type=Path, default="gpu-kit-results", help="[%(default)s]")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for 'PART JOB'")
    parser.add_argument("--list", action="store_true", help="print the jobs, and run none")
    parser.add_argument("--seconds", type=float, default=510, help="the budget [%(default)s]")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="at once")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(names):
        parser.error(f"there is no part {min(unknown)}. Choose from {', '.join(names)}.")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1.")
    parts = [
        narrowed(part, arguments.only) for part in PARTS if part.name in (arguments.parts or names)
    ]
    if not (parts := [part for part in parts if part.stages]):
        parser.error("--only matches no job. See --list.")
    return arguments, parts


def narrowed(part: Part, only: re.Pattern[str]) -> Part:
    stages = ([j for j in stage if only.search(f"{part.name} {j.name}")] for stage in part.stages)
    return replace(part, stages=list(filter(None, stages)))


def run_parts(parts: Sequence[Part], pool: Pool, end: float) -> None:
    for index, part in enumerate(parts):
        share = min(OVERDRAFT * part.weight / sum(later.weight for later in parts[index:]), 1)
        deadline = time.monotonic() + share * (end - time.monotonic())
        for stage in part.stages:
            pool.run(part.name, stage, deadline)


def main() -> int:
    arguments, parts = parse_arguments()
    if arguments.list:
        print(*(f"{p.name} {job.name}" for p in parts for s in p.stages for job in s), sep="\n")
        return 0
    installation.require_fitting_host(torch.__version__)
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU. Check nvidia-smi, or rehearse with --device sim.")

    results = Results(arguments.out, {"device": arguments.device, **installation.read_manifest()})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    interrupted = True
    with (
        tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as scratch,
        contextlib.suppress(KeyboardInterrupt),
    ):
        env = installation.install(Path(scratch))
        pool = Pool(arguments.jobs, arguments.device, Path(scratch), env, results)
        run_parts(parts, pool, START + arguments.seconds)
        interrupted = False
    results.finish(write_report(results.records, arguments.device), complete=not interrupted)
    return interrupted or any(record.status == Status.FAILED for record in results.records)


if __name__ == "__main__":
    sys.exit(main())
