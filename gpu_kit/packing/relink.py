"""Builds Stoker's programs against another PyTorch, by running some of Bazel's actions again.

LibTorch has no stable C++ ABI. Its headers belong to the toolchain, so for Bazel another version
would mean another build of everything. Only the targets that depend on it need one.
"""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Each target's folder in an installed tree.
PROGRAMS = {
    "//cli:stoker": "bin",
    "//cli/runner:stoker-runner": "libexec/stoker",
    "//client/runtime:libstoker.so": "lib",
    "//client/simulator:libstoker_sim.so": "lib",
}
# The wheel also has headers of fmt and others, which must not hide the environment's.
_TORCH_HEADERS = ("ATen", "c10", "caffe2", "torch")

type Command = list[str]


def _bazel(*arguments: str) -> str:
    quietly = ["--noshow_progress", "--ui_event_filters=-info"]
    return subprocess.check_output(["./dev", "bazel", *arguments, *quietly], text=True)


def _actions(mnemonic: str, targets: str) -> list[Command]:
    query = f"mnemonic({mnemonic}, {targets})"
    listing = _bazel("aquery", "--output=jsonproto", "--include_param_files", query)
    return [action["arguments"] for action in json.loads(listing)["actions"]]


def _value(command: Command, flag: str) -> str:
    return command[command.index(flag) + 1]


def _without(command: Command, *flags: str) -> Command:
    """Drops each flag and the word after it."""
    dropped = {command.index(flag) + step for flag in flags for step in (0, 1)}
    return [word for index, word in enumerate(command) if index not in dropped]


class Relinker:
    def __init__(self, torch: Path, environment: Path, objects: Path) -> None:
        """`objects` keeps compiled files between runs."""
        self._torch = torch
        self._environment = environment
        self._objects = objects
        self._headers = objects / hashlib.sha256(bytes(torch)).hexdigest()[:12]
        self._headers.mkdir(parents=True, exist_ok=True)
        for name in _TORCH_HEADERS:
            if not (self._headers / name).is_symlink():
                (self._headers / name).symlink_to(torch / "include" / name)
        self._execution_root = Path(_bazel("info", "execution_root").strip())

    def build(self, prefix: Path) -> None:
        needed = f"deps({' + '.join(PROGRAMS)})"
        users = f"rdeps({needed}, @stoker_deps//:torch)"
        others = _bazel(
            "cquery", "--output=starlark", f"kind('cc_(binary|library)', {needed} except {users})"
        )
        # After a hit in its disk cache, Bazel would not otherwise write the objects.
        build = ["build", "--remote_download_outputs=all", "--show_result=0"]
        _bazel(*build, *others.split())
        _bazel(*build, "--output_groups=compilation_prerequisites_INTERNAL_", *PROGRAMS)
        compiles = _actions("CppCompile", users)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = pool.map(self._compile, compiles)
            replaced = dict(zip((_value(c, "-o") for c in compiles), objects, strict=True))
        for target, folder in PROGRAMS.items():
            (link,) = _actions("CppLink", target)
            self._link([replaced.get(word, word) for word in link], prefix / folder)

    def _compile(self, action: Command) -> str:
        compiler, *flags = (word for word in _without(action, "-o", "-MF") if word != "-MD")
        frontend = self._headers / "torch/csrc/api/include"
        command = [compiler, f"-isystem{self._headers}", f"-isystem{frontend}", *flags]
        source = _value(action, "-c")
        text = subprocess.check_output([*command, "-E"], cwd=self._execution_root)
        if any(
            bytes(self._environment / "include" / name) + b"/" in text for name in _TORCH_HEADERS
        ):
            sys.exit(f"{source} includes a header of PyTorch's that {self._torch} lacks.")
        output = self._objects / f"{hashlib.sha256(repr(command).encode() + text).hexdigest()}.o"
        if not output.exists():
            print(f"Compiling {source}", file=sys.stderr)
            partial = output.with_suffix(f".{os.getpid()}")
            subprocess.check_call([*command, "-o", partial], cwd=self._execution_root)
            partial.rename(output)
        return str(output)

    def _link(self, action: Command, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        linker, *flags = _without(action, "-o")
        # The wheel's libtorch.so exports its own std::filesystem, which crashes in a program that
        # finds it before libstdc++'s.
        command = [linker, f"-L{self._torch / 'lib'}", "-Wl,--no-as-needed", "-lstdc++", *flags]
        # The environment's run path then comes after LD_LIBRARY_PATH, so that a rehearsal on this
        # machine loads what the host will.
        command += ["-Wl,--enable-new-dtags", "-o", str(folder / Path(_value(action, "-o")).name)]
        subprocess.check_call(command, cwd=self._execution_root)
