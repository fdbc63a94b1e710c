"""Times `stoker compile` of a model, cold and from a server, beside AOTInductor.

AOTInductor builds the same .pt2 for the CPU, the only target that it has without a GPU. Stoker
builds CUDA kernels. So this compares the wait for a deployable model, not equal work.
"""

import argparse
import contextlib
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from workloads import MODELS, Workload

EXAMPLES = Path(__file__).parents[1] / "examples"

# Prints the seconds of the build alone: importing PyTorch and loading the file are not counted.
AOTINDUCTOR = """
import sys, time, torch, torch._inductor.compile_fx
program = torch.export.load(sys.argv[1])
start = time.perf_counter()
torch._inductor.aoti_compile_and_package(program, package_path=sys.argv[2])
print(time.perf_counter() - start)
"""


def workload(name: str) -> Workload:
    if name in MODELS:
        return MODELS[name](batch=3)
    if name == "minilm":
        subprocess.run([sys.executable, EXAMPLES / "minilm/download.py"], check=True)
    module = runpy.run_path(str(EXAMPLES / name / f"{name}.py"))["create"]().eval()
    args = tuple(torch.ones(3, 128, dtype=torch.long) for _ in range(2))
    return Workload(module, args, ({0: "batch", 1: "tokens"},) * 2)


@contextlib.contextmanager
def server(directory: Path) -> Iterator[str]:
    command = ["stoker", "serve", "--dir", str(directory), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def time_stoker(model: Path, architecture: str, url: str | None, hit: bool) -> float:
    """The whole process, with an empty local store."""
    with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
        command = ["stoker", "compile", str(model), "--arch", architecture, "--json"]
        command += ["-o", f"{scratch}/model.stk", *(["--cache", url] if url else [])]
        env = {k: v for k, v in os.environ.items() if k != "STOKER_CACHE_URL"}
        env["STOKER_CACHE_DIR"] = f"{scratch}/store"
        start = time.perf_counter()
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if result.returncode or json.loads(result.stdout)["compiled" if hit else "cache_hits"]:
        sys.exit(f"This was not a clean {'hit' if hit else 'cold build'}: {result.stderr}")
    return seconds


def time_aotinductor(model: Path) -> float:
    with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
        # Its precompiled headers go under TMPDIR, whatever the cache directory is.
        env = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": scratch, "TMPDIR": scratch}
        env["CXX"] = "x86_64-conda-linux-gnu-g++"
        command = [sys.executable, "-c", AOTINDUCTOR, str(model), f"{scratch}/model.pt2"]
        return float(subprocess.check_output(command, env=env, text=True).split()[-1])


def row(name: str, seconds: Sequence[float], peer: Sequence[float]) -> str:
    median = statistics.median(seconds)
    spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
    ratio = statistics.median(peer) / median
    return f"| {name} | {median:.3f} | {spread} | {len(seconds)} | {ratio:.0f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["minilm", "encoder", *MODELS], default="minilm")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--peer-runs", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        model, arch, runs = Path(directory, "model.pt2"), arguments.arch, range(arguments.runs)
        torch.export.save(workload(arguments.model).export(dynamic=True), model)
        with server(Path(directory, "server")) as url:
            time_stoker(model, arch, url, hit=False)  # Fills the server and the page cache.
            cold = [time_stoker(model, arch, None, hit=False) for _ in runs]
            hit = [time_stoker(model, arch, url, hit=True) for _ in runs]
        peer = [time_aotinductor(model) for _ in range(arguments.peer_runs)]

    print(f"{arguments.model}, {len(os.sched_getaffinity(0))} cores, PyTorch {torch.__version__}\n")
    print("| Build | Median seconds | Range | Runs | Speed-up |\n|---|---|---|---|---|")
    print(row("AOTInductor for the CPU, cold", peer, peer))
    print(row(f"`stoker compile` for {arch}, cold", cold, peer))
    print(row(f"`stoker compile` for {arch}, server hit", hit, peer))


if __name__ == "__main__":
    main()
