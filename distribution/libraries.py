"""The third-party libraries that an installed tree carries.

The runtime is loaded into processes that have an OpenSSL or a libcurl of their own, and the dynamic
loader would mix the two. So ours have private names, for their files and for their C symbols.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path, PurePath

from distribution.build import Build
from distribution.folder import Folder

FOLDER = "lib/stoker"
# Only the command has these on its run path. A process has one C++ library, so the rest of the tree
# uses the system's, and must ask no more of it than that of GCC 12 has.
_COMMAND_FOLDER = "lib/stoker/command"
_CXX_RUNTIME = ("libgcc_s.so.1", "libstdc++.so.6")
_NEWEST_VERSIONS = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 30), "CXXABI": (1, 3, 13), "GCC": (12,)}
_NOT_OURS = re.compile(r"(ld-linux-x86-64|lib(c|dl|m|pthread|resolv|rt|util|c10|torch\w*))\.so.*")


def private_name(library: str) -> str:
    return library if library in _CXX_RUNTIME else library.replace(".so", "-stoker.so", 1)


class Libraries:
    def __init__(self, build: Build, programs: list[Path], extra_run_path: list[str]) -> None:
        self._build = build
        self._extra_run_path = extra_run_path
        self._needs = functools.cache(self._read_needs)
        self.names = self.needed_by(programs)

    def needed_by(self, programs: list[Path]) -> list[str]:
        """At any depth."""
        names = {name for program in programs for name in self._needs(program)}
        indirect = self.needed_by([self._source(name) for name in names]) if names else []
        return sorted(names.union(indirect))

    def in_any_process(self, programs: list[Path]) -> list[str]:
        """The paths of those that `programs` need when the C++ library is the system's."""
        names = [name for name in self.needed_by(programs) if name not in _CXX_RUNTIME]
        return [f"{FOLDER}/{private_name(name)}" for name in names]

    def install(self, tree: Folder) -> None:
        for name in self.names:
            source = self._source(name)
            if name in _CXX_RUNTIME:
                strip = functools.partial(self._build.run, "strip", "--strip-debug", source, "-o")
                tree.make(f"{_COMMAND_FOLDER}/{name}", [source], strip)
            else:
                soname = private_name(name)
                options = ["--set-soname", soname, "--set-rpath", "$ORIGIN"]
                patch = functools.partial(self._patch, source, options)
                tree.make(f"{FOLDER}/{soname}", [source], patch)

    def install_program(self, tree: Folder, name: str, source: Path, is_command: bool) -> None:
        folders = [FOLDER, _COMMAND_FOLDER] if is_command else [FOLDER]
        entries = [*run_path(name, folders), *self._extra_run_path]

        def write(target: Path) -> None:
            if not is_command:
                self._require_old_systems_can_load(source)
            self._patch(source, ["--set-rpath", ":".join(entries)], target)

        tree.make(name, [source], write)

    @functools.cached_property
    def renamed_symbols(self) -> str:
        """A line of "old new" for each, as patchelf and objcopy read."""
        files = [self._source(name) for name in self.names if name not in _CXX_RUNTIME]
        listing = self._build.run("nm", "--dynamic", "--defined-only", *files)
        symbols = set(re.findall(r"^\w+ [BDRT] ([A-Za-z]\w*)", listing, re.MULTILINE))
        return "".join(f"{symbol} stoker_{symbol}\n" for symbol in sorted(symbols))

    def _source(self, name: str) -> Path:
        return self._build.environment / "lib" / name

    def _read_needs(self, file: Path) -> list[str]:
        names = subprocess.check_output([self._build.patchelf, "--print-needed", file], text=True)
        return [name for name in names.split() if not _NOT_OURS.fullmatch(name)]

    def _patch(self, source: Path, options: list[str], target: Path) -> None:
        # OpenSSL and Kerberos would load settings and modules from where they were installed.
        environment = bytes(self._build.environment)
        nowhere = b"/dev/null".ljust(len(environment), b"/")
        target.write_bytes(source.read_bytes().replace(environment, nowhere))
        target.chmod(0o755)
        needs = [w for n in self._needs(source) for w in ("--replace-needed", n, private_name(n))]
        with tempfile.NamedTemporaryFile("w") as symbols:
            symbols.write(self.renamed_symbols)
            symbols.flush()
            # patchelf gets some combinations of changes wrong, so each has a run of its own.
            for change in (["--rename-dynamic-symbols", symbols.name], needs, options):
                if change:
                    subprocess.check_call([self._build.patchelf, *change, target])

    def _require_old_systems_can_load(self, program: Path) -> None:
        carried = [self._source(n) for n in self.needed_by([program]) if n not in _CXX_RUNTIME]
        listing = self._build.run("nm", "--dynamic", "--undefined-only", program, *carried)
        for symbol, family, number in re.findall(r"(\w+)@([A-Z]+)_([\d.]+)", listing):
            newest = _NEWEST_VERSIONS.get(family)
            if newest and tuple(map(int, number.split(".")))[: len(newest)] > newest:
                sys.exit(
                    f"{program.name} needs {symbol} of {family} {number}, which older systems "
                    "lack. See artifact/host/older_libstdcxx.cc."
                )


def run_path(program: str, folders: list[str]) -> list[str]:
    """$ORIGIN itself is for Bazel, which links to all of a target's libraries from one folder."""
    here = PurePath(program).parent
    return [*(f"$ORIGIN/{os.path.relpath(folder, here)}" for folder in folders), "$ORIGIN"]
