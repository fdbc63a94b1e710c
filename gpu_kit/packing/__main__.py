"""Writes the kit's folder. `./dev gpu-kit` runs this, from the root of the checkout."""

import argparse
import json
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_kit.installation import MANIFEST, PAYLOAD
from gpu_kit.packing.relink import PROGRAMS, Relinker

MOST_MEBIBYTES = 50
BORROWED = {
    "benchmarks/building.py": "building.py",
    "benchmarks/workloads.py": "workloads.py",
    "docs/gpu-kit.md": "README.md",
    "gpu_kit/run": "run",
    "tests/random_graphs.py": "random_graphs.py",
}
UNWANTED = shutil.ignore_patterns("__pycache__", "BUILD", "packing", "run")
GLIBC = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util))\.so\.\d")


def add_libraries(program: Path, folder: Path, environment: Path, torch: Path) -> None:
    """Copies all that `program` loads, except what glibc and PyTorch bring."""
    listing = subprocess.check_output(
        [environment / "bin/x86_64-conda-linux-gnu-readelf", "--dynamic", program], text=True
    )
    for name in re.findall(r"\(NEEDED\).*\[(.*)\]", listing):
        if GLIBC.fullmatch(name) or (torch / "lib" / name).exists() or (folder / name).exists():
            continue
        shutil.copy(environment / "lib" / name, folder)
        add_libraries(folder / name, folder, environment, torch)


def write_payload(kit: Path, arguments: argparse.Namespace) -> None:
    """An installed tree that needs no environment. Unpacked, it would be too large."""
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch)
        for packages in ("client/python", "compiler/capture/python"):
            shutil.copytree(packages, prefix / "lib/python", ignore=UNWANTED, dirs_exist_ok=True)
        Relinker(arguments.torch, arguments.environment, arguments.objects).build(prefix)
        for target, folder in PROGRAMS.items():
            program = prefix / folder / target.partition(":")[2]
            add_libraries(program, prefix / "lib", arguments.environment, arguments.torch)
        subprocess.check_call(["tar", "-czf", kit / PAYLOAD, "-C", prefix, "."])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path)
    for option in ("--torch", "--environment", "--objects"):
        parser.add_argument(option, type=Path, required=True)
    arguments = parser.parse_args()
    kit = arguments.kit

    shutil.copytree("gpu_kit", kit / "gpu_kit", ignore=UNWANTED, dirs_exist_ok=True)
    for source, name in BORROWED.items():
        shutil.copy(source, kit / name)
    write_payload(kit, arguments)
    described = subprocess.run(["git", "describe", "--always", "--dirty"], capture_output=True)
    manifest = {
        "revision": described.stdout.decode().strip() or "unknown",
        "torch": runpy.run_path(str(arguments.torch / "version.py"))["__version__"],
    }
    (kit / MANIFEST).write_text(json.dumps(manifest))

    size = sum(file.stat().st_size for file in kit.rglob("*")) / 2**20
    if size >= MOST_MEBIBYTES:
        sys.exit(f"{kit} has {size:.1f} MiB, and must stay under {MOST_MEBIBYTES}.")
    print(f"{kit}/run is ready: {size:.1f} MiB, for PyTorch {manifest['torch']}.")


if __name__ == "__main__":
    main()
