"""Takes a workload through `stoker compile`, and compares what it gives with eager."""

import copy
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from workloads import Workload

from stoker_capture import eager


def run_stoker(*arguments: object) -> Any:
    """Runs a command with `--json`, and returns what it printed."""
    command = ["stoker", *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(
            f"stoker {arguments[0]} exited with {result.returncode}: {result.stderr}{result.stdout}"
        )
    return json.loads(result.stdout)


def build_bundle(
    workload: Workload, bundle: Path, architectures: Sequence[str], dynamic: bool = False
) -> Any:
    """Returns the compiler's report."""
    program = workload.export(dynamic)
    program.example_inputs = None  # They may be large, and would be saved.
    archive = bundle.with_suffix(".pt2")
    torch.export.save(program, archive)
    try:
        return run_stoker("compile", archive, "--arch", ",".join(architectures), "-o", bundle)
    finally:
        archive.unlink()


class Reference:
    """What eager gives for one call, in the module's own types and in float64, on its device."""

    def __init__(self, module: torch.nn.Module, args: Sequence[torch.Tensor]) -> None:
        wide_module, wide_args = eager.float64_copy((module, args))
        with torch.no_grad():
            self._eager = eager.flatten(module(*copy.deepcopy(args)))
            with eager.Float64Results():
                self._exact = eager.flatten(wide_module(*wide_args))

    def require_match(self, result: object) -> float:
        """Returns how much of the allowed error the worst output uses."""
        outputs = eager.flatten(result)
        got, expected = (
            [(x.dtype, list(x.shape), x.device) for x in tensors.values()]
            for tensors in (outputs, self._eager)
        )
        if got != expected:
            raise AssertionError(f"The outputs are {got}, but eager's are {expected}.")
        comparisons = [
            eager.compare_output(name, output, self._eager[name], self._exact[name])
            for name, output in outputs.items()
        ]
        if wrong := [str(comparison) for comparison in comparisons if not comparison.matches]:
            raise AssertionError("; ".join(wrong))
        return max((c.error / c.allowed for c in comparisons if c.allowed), default=0.0)
