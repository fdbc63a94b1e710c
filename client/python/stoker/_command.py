"""Compiles through the `stoker` command, which knows the local store and the server."""

import logging
import os
import re
import subprocess
import tempfile
from pathlib import Path

import torch
from torch.export import ExportedProgram

from stoker import _installation, _native
from stoker._errors import Error
from stoker_capture.archive import write_archive
from stoker_capture.dynamo_graph import LEAVE_TO_PYTORCH

_log = logging.getLogger("stoker")


def build_and_load(program: ExportedProgram, device: str, name: str) -> int:
    """Returns the runtime's handle. Its messages start with `name`."""
    with tempfile.TemporaryDirectory(prefix="stoker-") as folder:
        archive, bundle = Path(folder, "graph.pt2"), Path(folder, f"{name}.stk")
        write_archive(program, {}, archive)
        _compile(archive, _architecture(device), bundle)
        return _native.invoke("load", str(bundle), "", [], [], device)


def _architecture(device: str) -> str:
    if device == "sim":
        return os.environ.get("STOKER_SIM_ARCH") or "sm_90"
    return "sm_{}{}".format(*torch.cuda.get_device_capability(device))


def _compile(archive: Path, architecture: str, bundle: Path) -> None:
    command = [
        _installation.command(),
        "compile",
        str(archive),
        "--arch",
        architecture,
        "-o",
        str(bundle),
    ]
    result = subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=_installation.environment()
    )
    if result.returncode < 0:
        raise Error(
            f"`stoker compile` was ended by signal {-result.returncode}.\nUnless the machine ran "
            "out of memory, this is a fault in Stoker. Please report it with your model."
        )
    if result.returncode > 0:
        message = result.stderr.strip().replace(f"cannot compile {archive}: ", "")
        message = message.removeprefix("stoker: ")
        names_line = re.search(r"^\S+:\d+: ", message, re.MULTILINE)
        raise Error(f"{message}\n{LEAVE_TO_PYTORCH}" if names_line else message)
    for line in result.stderr.splitlines():
        _log.log(logging.WARNING if "warning: " in line else logging.INFO, "%s", line)
