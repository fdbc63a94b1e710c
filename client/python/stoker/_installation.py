"""Finds the installed tree that this package belongs to, and a runtime that fits this PyTorch."""

import functools
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

import torch

from stoker._errors import Error

_BUILT_FOR = "lib/stoker/torch-version"


def _candidates() -> Iterator[Path]:
    # The tree's lib/python, or an environment's site-packages.
    yield from Path(__file__).resolve().parents
    # Where Bazel's rules_python and some Linux distributions put a wheel's data.
    yield Path(__file__).parents[2] / "data"
    yield Path(sysconfig.get_path("data"))
    if command := shutil.which("stoker"):
        yield Path(command).resolve().parents[1]


@functools.cache
def _prefix() -> Path:
    for prefix in _candidates():
        if (prefix / _BUILT_FOR).exists():
            return prefix
    raise Error(
        "cannot find the rest of Stoker.\n"
        "Install its wheel, or put the bin folder of an installed Stoker on PATH. "
        "pip's --target drops a wheel's libraries, so use --prefix in its place."
    )


def command() -> str:
    return str(_prefix() / "bin/stoker")


def environment() -> dict[str, str]:
    """For the command, so that it finds the NVRTC that came with this interpreter's PyTorch."""
    return {**os.environ, "VIRTUAL_ENV": sys.prefix}


def runtime() -> Path:
    prefix = _prefix()
    if (prefix / _BUILT_FOR).read_text().strip() != torch.__version__.partition("+")[0]:
        prefix = _build_runtime()
    return prefix / "lib/libstoker.so"


def _build_runtime() -> Path:
    """The command takes no time if it has built one before, and otherwise says that it will."""
    words = [command(), "build-runtime", "--torch", torch.__path__[0]]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as build:
        assert build.stdout and build.stderr
        message = build.stderr.readline()
        if "Building one" in message:
            print(message, end="", file=sys.stderr, flush=True)
            message = ""
        message += build.stderr.read()
        prefix = build.stdout.read().removesuffix("\n")
    if build.returncode != 0:
        raise Error(message.strip().removeprefix("stoker: "))
    return Path(prefix)
