"""Runs a bundle through the `stoker` command."""

import subprocess
import tempfile
from pathlib import Path

import safetensors.torch

from stoker_capture.calling import Tensors
from stoker_capture.eager import Outputs


def run_bundle(
    bundle: Path | str,
    weights: Path,
    inputs: Tensors,
    device: str = "sim",
    stoker: Path | str = "stoker",
) -> Outputs:
    """Raises CalledProcessError, with the command's messages, if it fails or refuses."""
    with tempfile.TemporaryDirectory() as directory:
        given, results = Path(directory, "in.safetensors"), Path(directory, "out.safetensors")
        safetensors.torch.save_file({name: x.contiguous() for name, x in inputs.items()}, given)
        files = ["--weights", weights, "--inputs", given, "--outputs", results]
        command = [str(part) for part in (stoker, "run", bundle, *files, "--device", device)]
        subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True)
        return safetensors.torch.load(results.read_bytes())
