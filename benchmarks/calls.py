"""Counts the calls that one inference makes, beside those of Inductor's code for the same model.

Without a GPU, Inductor generates for the CPU, where one fused call can hold several loop nests that
would each be a launch on a GPU. Its code is generated, and neither built nor run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch._inductor.utils import get_code
from workloads import MODELS, Workload

# The most that our count may be, as a share of Inductor's.
TARGETS = {"bert": 0.85, "resnet18": 1.0, "llama": 0.85}
KINDS = ("launches", "library_calls", "fallback_calls")


def stoker_calls(workload: Workload, dynamic: bool) -> list[int]:
    """By `KINDS`. Layout copies are among the launches."""
    with tempfile.TemporaryDirectory() as directory:
        archive = Path(directory, "model.pt2")
        torch.export.save(workload.export(dynamic), archive)
        command = ["stoker", "compile", str(archive), "--arch", "sm_90", "--json"]
        command += ["-o", f"{directory}/model.stk"]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return [json.loads(result.stdout)[kind] for kind in KINDS]


def inductor_calls(workload: Workload) -> list[int]:
    """Its fused calls, then its library calls."""
    compiled = torch.compile(workload.module, fullgraph=True, options={"fx_graph_cache": False})
    with torch.no_grad():
        source = "\n".join(get_code(compiled, *workload.args))
    patterns = r"cpp_fused\w*", r"(?:buf\d+ = )?(?:extern_kernels|torch\.ops)\.[\w.]+"
    counts = [len(re.findall(rf"^ +{pattern}\(", source, re.MULTILINE)) for pattern in patterns]
    if not all(counts):
        sys.exit("Inductor's code no longer has the form that this script counts.")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--no-peer", action="store_true", help="leave Inductor out")
    arguments = parser.parse_args()
    os.environ.setdefault("CXX", "x86_64-conda-linux-gnu-g++")

    print(f"Batch 1, 128 tokens, float32, PyTorch {torch.__version__}\n")
    print("| Model | Sizes | Launches + library calls + fallbacks | Inductor | Ratio | Target |")
    print("|---|---|---|---|---|---|")
    missed = False
    for name in arguments.models:
        peer = [] if arguments.no_peer else inductor_calls(MODELS[name]())
        for dynamic in False, True:
            ours = stoker_calls(MODELS[name](batch=2 if dynamic else 1), dynamic)
            ratio = sum(ours) / sum(peer) if peer else None
            missed |= ratio is not None and ratio > TARGETS[name]
            cells = [name, "dynamic" if dynamic else "fixed", as_sum(ours), as_sum(peer)]
            print(
                "|", " | ".join([*cells, f"{ratio:.2f}" if ratio else "", str(TARGETS[name])]), "|"
            )
    sys.exit("A target was missed." if missed else 0)


def as_sum(counts: list[int]) -> str:
    return f"{' + '.join(map(str, counts))} = {sum(counts)}" if counts else ""


if __name__ == "__main__":
    main()
