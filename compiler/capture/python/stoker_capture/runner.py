"""Runs a bundle through the `stoker` command."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch

from stoker_capture.calling import Tensors
from stoker_capture.eager import Outputs


def run_bundle(
    bundle: Path | str,
    weights: Path,
    inputs: Tensors,
    device: str = "sim",
    stoker: Path | str = "stoker",
    libraries: Sequence[str] = (),
    flags: Sequence[str] = (),
) -> Outputs:
    """Raises CalledProcessError, with the command's messages, if it fails or refuses."""
    with tempfile.TemporaryDirectory() as directory:
        given, results = Path(directory, "in.safetensors"), Path(directory, "out.safetensors")
        safetensors.torch.save_file({name: x.contiguous() for name, x in inputs.items()}, given)
        files = ["--weights", weights, "--inputs", given, "--outputs", results]
        for library in libraries:
            files += ["--library", library]
        files += [word for flag in flags for word in ("--flag", flag)]
        command = [str(part) for part in (stoker, "run", bundle, *files, "--device", device)]
        subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True)
        return safetensors.torch.load(results.read_bytes())


def operator_libraries(bundle: Path | str, stoker: Path | str = "stoker") -> list[str]:
    """The libraries that this process has loaded, and that name a custom operator of the bundle.

    The others are left out because some, like torchvision's image library, only load in Python.
    """
    command = [str(stoker), "inspect", str(bundle), "--json"]
    report = json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)
    operators = {operator for v in report["variants"] for operator in v["fallback_ops"]}
    custom = [name.encode().split(b".")[:2] for name in operators if not name.startswith("aten.")]

    def registers_one(path: str) -> bool:
        contents = Path(path).read_bytes()
        return any(
            namespace in contents and re.search(re.escape(name) + rb"[(.\0]", contents)
            for namespace, name in custom
        )

    return sorted(filter(registers_one, torch.ops.loaded_libraries)) if custom else []
