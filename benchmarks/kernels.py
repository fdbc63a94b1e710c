"""Holds the kernels of eight common patterns to the targets that need no GPU.

Each is compiled, run on the simulator and compared with eager. Traffic is what the simulator
counted, and the rest is read from the cubins of the kernels that ran. None of it is a GPU's time.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from building import Reference, build_bundle, run_stoker
from workloads import PATTERNS, Workload

import stoker

ARCHITECTURES = ("sm_80", "sm_90", "sm_100")
MOST_SECTORS = 1.1
LONGEST_ROW_IN_REGISTERS = 8192
COLUMNS = (
    "Launches (1, or 2 if split)",
    "Reads of each full-size input (1)",
    f"Sectors over least ({MOST_SECTORS})",
    "Spills (0)",
    "128-bit loads (some)",
    "128-bit stores (some)",
    "Registers",
)


@dataclass(frozen=True)
class Cell:
    text: str
    on_target: bool = True

    def __str__(self) -> str:
        return self.text if self.on_target else f"{self.text} MISS"


def trace(workload: Workload, bundle: Path) -> tuple[torch.Tensor, list[Any]]:
    """Returns the result of one call, and the simulator's record of each of its launches."""
    model = stoker.load(bundle, weights=workload.module.state_dict(), device="sim")
    log = bundle.with_suffix(".jsonl")
    log.write_text("")
    with mock.patch.dict(os.environ, STOKER_SIM_TRAFFIC=str(log)):
        result = model(*workload.args)
    Reference(workload.module, workload.args).require_match(result)
    return result, [json.loads(line) for line in log.read_text().splitlines()]


def input_reads(workload: Workload, parameters: Sequence[Any], may_repeat: bool) -> Cell:
    reads = [
        sum(p["read"]["bytes"] for p in parameters if p["address"] == x.data_ptr()) / x.nbytes
        for x in workload.args
        if x.numel() == workload.args[0].numel()
    ]
    once = all(count == 1 for count in reads)
    return Cell(", ".join(f"{count:.2f}" for count in reads), once or may_repeat)


def sector_ratio(parameters: Sequence[Any]) -> Cell:
    totals = [parameter[way] for parameter in parameters for way in ("read", "written")]
    ratio = sum(t["sectors"] for t in totals) / sum(t["least_sectors"] for t in totals)
    return Cell(f"{ratio:.2f}", ratio <= MOST_SECTORS)


def wide_accesses(listings: Sequence[str], instruction: str, needed: bool) -> Cell:
    """Of the architecture with the least share of them."""
    counts = []
    for listing in listings:
        accesses = re.findall(rf"\b{instruction}\.\S*", listing)
        counts.append((sum(".128" in a or ".256" in a for a in accesses), len(accesses)))
    wide, total = min(counts, key=lambda count: count[0] / count[1])
    return Cell(f"{wide} of {total}", wide > 0 or not needed)


def disassemble(folder: Path, kernels: Sequence[Any], architecture: str) -> str:
    cubins = [folder / f"{kernel['name']}.{architecture}.cubin" for kernel in kernels]
    return "".join(subprocess.check_output(["cuobjdump", "-sass", c], text=True) for c in cubins)


def measure(workload: Workload, dynamic: bool, folder: Path) -> list[Cell]:
    bundle = folder / "pattern.stk"
    build_bundle(workload, bundle, ARCHITECTURES, dynamic)
    report = run_stoker("inspect", bundle, "--extract", folder)
    result, launches = trace(workload, bundle)
    parameters = [parameter for launch in launches for parameter in launch["parameters"]]
    kernels = [k for k in report["kernels"] if any(k["name"] == x["kernel"] for x in launches)]
    resources = [kernel["resources"][name] for kernel in kernels for name in ARCHITECTURES]
    listings = [disassemble(folder, kernels, name) for name in ARCHITECTURES]

    calls = report["launches"] + report["library_calls"] + report["fallback_calls"]
    reduces = result.numel() < workload.args[0].numel()
    long_rows = workload.args[0].shape[-1] > LONGEST_ROW_IN_REGISTERS
    # An array on the stack costs what a spill does.
    spills, stack = (max(r[key] for r in resources) for key in ("spills", "stack_bytes"))
    return [
        Cell(str(calls), calls <= (2 if reduces else 1)),
        input_reads(workload, parameters, may_repeat=long_rows),
        sector_ratio(parameters),
        Cell(f"{spills}, {stack} bytes of stack" if stack else str(spills), spills + stack == 0),
        wide_accesses(listings, "LDG", needed=True),
        wide_accesses(listings, "STG", needed=not reduces),
        Cell(str(max(r["registers"] for r in resources))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression: 'norm.*bfloat'")
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--columns", type=int, default=1024)
    parser.add_argument("--keep", type=Path, help="a folder for the bundles, sources and traffic")
    arguments = parser.parse_args()
    cases = {
        " ".join(case): case
        for case in itertools.product(PATTERNS, ("float32", "bfloat16"), ("static", "dynamic"))
        if re.search(arguments.only, " ".join(case))
    }
    if not cases:
        parser.error(f"no case matches. The patterns are {', '.join(PATTERNS)}.")

    print(f"{arguments.rows} x {arguments.columns}, the worst of {', '.join(ARCHITECTURES)}\n")
    print(f"| Pattern | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    misses = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, (pattern, dtype, sizes) in cases.items():
            folder = Path(arguments.keep or scratch, name.replace(" ", "-"))
            folder.mkdir(parents=True, exist_ok=True)
            workload = PATTERNS[pattern](getattr(torch, dtype), arguments.rows, arguments.columns)
            cells = measure(workload, sizes == "dynamic", folder)
            misses += not all(cell.on_target for cell in cells)
            print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
    print(f"\n{len(cases) - misses} of {len(cases)} meet every target.")
    sys.exit(misses > 0)


if __name__ == "__main__":
    main()
