"""Unpacks the kit's Stoker, and makes the environment in which it runs."""

import importlib.util
import json
import os
import platform
import sys
import tarfile
from pathlib import Path

MANIFEST = "manifest.json"
PAYLOAD = "stoker.tar.gz"

_KIT = Path(__file__).parents[1]
# The one that came with GCC 12's libstdc++.
_OLDEST_GLIBC = (2, 35)


def read_manifest() -> dict[str, str]:
    return json.loads((_KIT / MANIFEST).read_text())


def require_fitting_host(torch_version: str) -> None:
    """Otherwise the budget would go on building a runtime, or on a missing symbol in every job."""
    built_for = read_manifest()["torch"]
    if built_for.partition("+")[0] != torch_version.partition("+")[0]:
        sys.exit(
            f"This kit is for PyTorch {built_for}, but {sys.executable} has {torch_version}.\n"
            "Set PYTHON, or make the kit with `./dev gpu-kit DIR PYTHON`."
        )
    glibc = platform.libc_ver()[1]
    if tuple(map(int, glibc.split(".")[:2])) < _OLDEST_GLIBC:
        sys.exit(
            "This kit needs glibc {}.{}, but this machine has {}.".format(*_OLDEST_GLIBC, glibc)
        )


def install(scratch: Path) -> dict[str, str]:
    """Returns the environment variables of a job. Every cache that they name starts empty."""
    prefix = scratch / "stoker"
    with tarfile.open(_KIT / PAYLOAD) as payload:
        payload.extractall(scratch, filter="data")
    torch = _package_folders("torch")[0]
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))

    env = {name: value for name, value in os.environ.items() if not name.startswith("STOKER_")}
    env["STOKER_TORCH"] = str(torch)
    env["PATH"] = _joined(prefix / "bin", env.get("PATH", os.defpath), cuda / "bin")
    env["PYTHONPATH"] = _joined(prefix / "lib/python", env.get("PYTHONPATH"))
    env["STOKER_CACHE_DIR"] = str(scratch / "store")
    env["TORCHINDUCTOR_CACHE_DIR"] = str(scratch / "inductor")
    env["TRITON_CACHE_DIR"] = str(scratch / "triton")
    env["HF_HUB_OFFLINE"] = "1"
    # PyTorch's own NVRTC comes first: it is there wherever PyTorch is, and a rehearsal used it.
    folders = [*(f / "cu13/lib" for f in _package_folders("nvidia")), cuda / "lib64"]
    if nvrtc := next(filter(Path.exists, (f / "libnvrtc.so.13" for f in folders)), None):
        env["STOKER_NVRTC"] = os.environ.get("STOKER_NVRTC", str(nvrtc))
    # Or else each job would compile all of PyTorch's Python again.
    if not (torch / "__pycache__").exists():
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        env.setdefault("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))
    return env


def _package_folders(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []


def _joined(*paths: object) -> str:
    return os.pathsep.join(str(path) for path in paths if path)
