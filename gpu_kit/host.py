"""Records what the figures were measured on."""

import importlib
import os
import platform
import subprocess

import torch

from gpu_kit.target import Target
from gpu_kit.worker import Session

_SMI = [
    "nvidia-smi",
    "--query-gpu=driver_version,memory.total,power.limit",
    "--format=csv,noheader",
]


def describe(session: Session) -> None:
    target = Target(session)
    with session.case("machine") as record:
        record.figures = {
            "gpu": torch.cuda.get_device_name() if target.is_gpu else "the simulator",
            "architecture": target.architecture,
            "cores": len(os.sched_getaffinity(0)),
            "python": platform.python_version(),
            "glibc": platform.libc_ver()[1],
            "nvrtc": os.environ.get("STOKER_NVRTC"),
        }
    # One import now fills the disk's cache for all the later jobs.
    with session.case("packages") as record:
        for name in ("torch", "triton", "torchvision", "timm", "transformers"):
            record.figures[name] = importlib.import_module(name).__version__
        importlib.import_module("torch._inductor.compile_fx")
        importlib.import_module("transformers.modeling_utils")
    for command in [["stoker", "--version"], ["stoker", "run", "--help"], *target.size([_SMI], [])]:
        with session.case(" ".join(command[:2]).partition("=")[0]) as record:
            record.detail = subprocess.check_output(command, text=True).strip().partition("\n")[0]
