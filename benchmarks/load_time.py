"""Time from files on disk to a model that is ready, beside AOTInductor and torch.compile.

Each measurement is a new process that has imported PyTorch, with warm caches of every kind. The
peers build for the CPU, and their products are kept between runs, since they take minutes.

Stoker is timed twice. The simulator runs the kernels that fold weights one checked access at a
time, which says nothing about a GPU. The idle driver leaves them out, and does all the rest.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from bundles import build, compile_bundle
from workloads import MODELS

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "stoker-dev/load-time")

# Each prints the seconds until it is ready, and the peers also those until their first result.
STOKER = """
import sys, time, torch
start = time.perf_counter()
import stoker
model = stoker.load(sys.argv[1], weights=sys.argv[2], device="sim")
print(time.perf_counter() - start)
"""

AOTINDUCTOR_BUILD = """
import sys, torch, torch._inductor, workloads
workload = workloads.MODELS[sys.argv[1]]()
with torch.no_grad():
    options = {"aot_inductor.output_path": sys.argv[2]}
    torch._inductor.aot_compile(workload.export().module(), workload.args, options=options)
"""

# The runner on the bare shared library, which spares it the package's unzipping.
AOTINDUCTOR = """
import sys, time, torch
inputs = list(torch.load(sys.argv[2]))
start = time.perf_counter()
runner = torch._C._aoti.AOTIModelContainerRunnerCpu(sys.argv[1], 1)
print(time.perf_counter() - start)
runner.run(inputs)
print(time.perf_counter() - start)
"""

# The module is built before the clock starts.
TORCH_COMPILE = """
import sys, time, torch, workloads
workload = workloads.MODELS[sys.argv[1]]()
start = time.perf_counter()
with torch.no_grad():
    torch.compile(workload.module)(*workload.args)
print(time.perf_counter() - start)
"""


def run(script: str, arguments: list[object], env: Mapping[str, str]) -> list[float]:
    command = [sys.executable, "-c", script, *map(str, arguments)]
    warm = {**os.environ, **env, "PYTHONDONTWRITEBYTECODE": ""}  # Python's bytecode is a cache too
    printed = subprocess.check_output(command, env=warm, cwd=Path(__file__).parent, text=True)
    return [float(line) for line in printed.split()]


def medians(script: str, arguments: list[object], env: Mapping[str, str], runs: int) -> list[float]:
    """The first run fills the caches, and is not counted."""
    samples = [run(script, arguments, env) for _ in range(1 + runs)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def measure(name: str, runs: int, idle_driver: Path, scratch: Path) -> list[float]:
    workload = MODELS[name]()
    bundle, weights, inputs = (scratch / f"{name}.{kind}" for kind in ("stk", "safetensors", "pt"))
    compile_bundle(workload, bundle)
    safetensors.torch.save_model(workload.module, str(weights))
    torch.save(workload.args, inputs)

    kept = CACHE / torch.__version__
    kept.mkdir(parents=True, exist_ok=True)
    peer = {"TORCHINDUCTOR_CACHE_DIR": str(kept), "CXX": "x86_64-conda-linux-gnu-g++"}
    library = kept / name / "model.so"
    if not library.exists():
        run(AOTINDUCTOR_BUILD, [name, library], peer)
    return [
        *medians(STOKER, [bundle, weights], {"STOKER_SIMULATOR": str(idle_driver)}, runs),
        *medians(STOKER, [bundle, weights], {}, runs),
        *medians(AOTINDUCTOR, [library, inputs], peer, runs),
        *medians(TORCH_COMPILE, [name], peer, runs),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    idle_driver = build("libidle_driver.so")

    print(
        "| Seconds | Stoker, idle driver | Stoker, simulator | AOTInductor, loaded "
        "| AOTInductor, first result | torch.compile, first result |\n|---|---|---|---|---|---|"
    )
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            ours, *others = measure(name, arguments.runs, idle_driver, Path(scratch))
        cells = " | ".join(f"{seconds:.3f} ({seconds / ours:.1f}x)" for seconds in others)
        print(f"| {name} | {ours:.3f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
