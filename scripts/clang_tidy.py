"""Runs clang-tidy with the command lines of `bazel aquery`, which it reads from standard input.

A source that passed is not checked again until it, a header of ours, or the checks change.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIG = Path(".clang-tidy").absolute()
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
FLAG = re.compile(r"-(D|I|std=|iquote|isystem)")


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]

    @staticmethod
    def from_command(command: list[str]) -> "Unit":
        words = iter(command)
        joined = [w + next(words) if w in ("-iquote", "-isystem") else w for w in words]
        flags = [word for word in joined if FLAG.match(word) and "redacted" not in word]
        return Unit(Path(command[command.index("-c") + 1]), flags)

    def files(self) -> set[Path]:
        """The source, and the headers of ours that it reaches."""
        folders = [Path(FLAG.sub("", f, 1)) for f in self.flags if f.startswith(("-I", "-iquote"))]
        found, pending = {self.source}, [self.source]
        while pending:
            for name in INCLUDE.findall(pending.pop().read_text()):
                header = next((f / name for f in folders if (f / name).exists()), None)
                if header and header not in found:
                    found.add(header)
                    pending.append(header)
        return found


def toolchain_flags(environment: Path) -> list[str]:
    """GCC's headers: clang-tools comes with none of its own."""
    target = "x86_64-conda-linux-gnu"
    (builtin,) = environment.glob(f"lib/gcc/{target}/*/include")
    return [
        f"--target={target}",
        f"--gcc-install-dir={builtin.parent}",
        f"--sysroot={environment / target / 'sysroot'}",
        f"-idirafter{builtin}",
    ]


def check(unit: Unit, extra_flags: list[str], cache: Path) -> bool:
    flags = unit.flags + extra_flags
    contents = [path.read_text() for path in (CONFIG, *sorted(unit.files()))]
    passed = cache / hashlib.sha256(json.dumps([flags, contents]).encode()).hexdigest()
    if passed.exists():
        return True
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", str(unit.source), "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--cache", "--environment", "--execution-root"):
        parser.add_argument(option, type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.execution_root)

    all_units = (
        Unit.from_command(action["arguments"]) for action in json.load(sys.stdin)["actions"]
    )
    by_source = {unit.source: unit for unit in all_units}
    units = {}
    for file in arguments.files:
        # A header is checked through a source that includes it, its own if it has one.
        users = (unit for unit in by_source.values() if file in unit.files())
        if unit := by_source.get(file.with_suffix(".cc")) or next(users, None):
            units[unit.source] = unit
        elif file.suffix == ".cc" and file.parts[0] != "examples":
            print(f"{file} is in no target, so clang-tidy cannot check it.")
            return 1

    extra_flags = toolchain_flags(arguments.environment)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda unit: check(unit, extra_flags, arguments.cache), units.values())
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
