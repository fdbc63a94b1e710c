"""Captures and compiles Llama at the width of 7B, and reports what that costs at each depth.

The steps are the two actions of `stoker_model`, each in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

COMPILES = 3
FACTORY = """
import torch, transformers

def create():
    config = transformers.LlamaConfig(num_hidden_layers={layers}, use_cache=False)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
"""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    peak_mebibytes: int
    output: str

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.2f} s, {self.peak_mebibytes} MiB"


def measure(command: Sequence[object]) -> Cost:
    env = {name: value for name, value in os.environ.items() if name != "STOKER_CACHE_URL"}
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(words)}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, output)


def row(layers: int, folder: Path) -> str:
    (folder / "llama.py").write_text(FACTORY.format(layers=layers))
    spec = {
        "target": "llama",
        "factory": "llama:create",
        "import_roots": [str(folder)],
        "inputs": {"input_ids": "i64[batch, seq]", "attention_mask": "i64[batch, seq]"},
        "dims": {"batch": "1..16", "seq": "1..2048"},
        "output": str(folder / "capture"),
    }
    (folder / "spec.json").write_text(json.dumps(spec))
    capture = measure([sys.executable, "-m", "stoker_capture", "capture", folder / "spec.json"])
    command = ["stoker", "compile", folder / "capture", "-o", folder / "llama.stk", "--json"]
    command += ["--arch", "sm_90", "--no-local-store"]
    cold = min((measure(command) for _ in range(COMPILES)), key=lambda cost: cost.cpu_seconds)
    report = json.loads(cold.output)
    variants = len(list((folder / "capture").iterdir()))
    cells = [layers, report["nodes"], variants, report["kernels"], capture, cold]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[4, 32, 40], help="7B has 32")
    arguments = parser.parse_args()
    print("| Layers | Nodes | Variants | Kernels | Capture | Compile |\n|---|---|---|---|---|---|")
    for layers in arguments.layers:
        with tempfile.TemporaryDirectory() as folder:
            print(row(layers, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
