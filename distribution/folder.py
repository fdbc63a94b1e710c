"""Writes a folder's files, but for those that are up to date, so that installing is quick."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

_OWN_CODE = list(Path(__file__).parent.glob("*.py"))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: set[str] = set()

    def make(self, name: str, inputs: Iterable[Path], write: Callable[[Path], object]) -> None:
        """A file takes the time of its newest input, so any other time means that it is stale."""
        self.files.add(name)
        target = self.path / name
        newest = max(file.stat().st_ctime_ns for file in (*inputs, *_OWN_CODE))
        if target.exists() and target.stat().st_mtime_ns == newest:
            return
        self._replace(target, write)
        os.utime(target, ns=(newest, newest))

    def copy(self, name: str, source: Path) -> None:
        self.write(name, source.read_bytes(), source.stat().st_mode & 0o100 != 0)

    def copy_all(self, name: str, source: Path, *patterns: str) -> None:
        for file in (file for pattern in patterns for file in source.glob(pattern)):
            self.copy(f"{name}/{file.relative_to(source)}", file)

    def write(self, name: str, contents: bytes, executable: bool = False) -> None:
        self.files.add(name)
        target = self.path / name
        if not target.exists() or target.read_bytes() != contents:
            self._replace(target, lambda partial: partial.write_bytes(contents))
            target.chmod(0o755 if executable else 0o644)

    @staticmethod
    def _replace(target: Path, write: Callable[[Path], object]) -> None:
        """A running program keeps its old file."""
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            write(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
