"""Writes the kit's folder. `./dev gpu-kit` runs this, from the root of the checkout."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from distribution.packages import pack

from gpu_kit.installation import MANIFEST, PAYLOAD

MOST_MEBIBYTES = 50
BORROWED = {
    "benchmarks/building.py": "building.py",
    "benchmarks/workloads.py": "workloads.py",
    "docs/gpu-kit.md": "README.md",
    "gpu_kit/run": "run",
    "tests/random_graphs.py": "random_graphs.py",
}
UNWANTED = shutil.ignore_patterns("__pycache__", "BUILD", "packing.py", "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path)
    parser.add_argument("tree", type=Path, help="An installed Stoker, for the host's PyTorch")
    arguments = parser.parse_args()
    kit = arguments.kit

    shutil.copytree("gpu_kit", kit / "gpu_kit", ignore=UNWANTED, dirs_exist_ok=True)
    for source, name in BORROWED.items():
        shutil.copy(source, kit / name)
    pack(arguments.tree, "stoker", kit / PAYLOAD)
    described = subprocess.run(["git", "describe", "--always", "--dirty"], capture_output=True)
    manifest = {
        "revision": described.stdout.decode().strip() or "unknown",
        "torch": (arguments.tree / "lib/stoker/torch-version").read_text().strip(),
    }
    (kit / MANIFEST).write_text(json.dumps(manifest))

    size = sum(file.stat().st_size for file in kit.rglob("*")) / 2**20
    if size >= MOST_MEBIBYTES:
        sys.exit(f"{kit} has {size:.1f} MiB, and must stay under {MOST_MEBIBYTES}.")
    print(f"{kit}/run is ready: {size:.1f} MiB, for PyTorch {manifest['torch']}.")


if __name__ == "__main__":
    main()
