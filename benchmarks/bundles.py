"""What the runtime's benchmarks need built: bundles of the workloads, and Bazel's targets."""

import subprocess
from pathlib import Path

import torch
from workloads import Workload

ROOT = Path(__file__).parents[1]


def compile_bundle(workload: Workload, bundle: Path, dynamic: bool = False) -> None:
    """Leaves the .pt2 beside the bundle."""
    archive = bundle.with_suffix(".pt2")
    torch.export.save(workload.export(dynamic), archive)
    command = ["stoker", "compile", str(archive), "--arch", "sm_90", "-o", str(bundle)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def build(name: str) -> Path:
    """Builds a target of this folder, and returns its file."""
    command = [str(ROOT / "dev"), "bazel", "build", f"//benchmarks:{name}"]
    subprocess.run(command, check=True, cwd=ROOT)
    return ROOT / "bazel-bin/benchmarks" / name
