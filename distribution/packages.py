"""The release archive and the wheel."""

import gzip
import os
import shutil
import tarfile
from pathlib import Path

from wheel.wheelfile import WheelFile

from distribution.build import CHECKOUT, DIST_INFO, Build, version
from distribution.folder import Folder
from distribution.tree import install, install_python

# The glibc that came with the oldest libstdc++ that will do.
_WHEEL_TAG = "py3-none-manylinux_2_35_x86_64"
# Each file has this time, so that one build always gives the same packages.
_EPOCH = 315532800
# They make the archive's top folder a Bazel module.
_BAZEL_FILES = ["BUILD", "LICENSE", "MODULE.bazel", "bazel/BUILD", "bazel/*.bzl", "bazel/private/*"]


def write_archive(build: Build, scratch: Path, output: Path) -> Path:
    name = f"stoker-{version()}-linux-x86_64"
    tree = install(build, scratch / name, for_this_machine=False)
    tree.copy_all(".", CHECKOUT, *_BAZEL_FILES, "README.md", "docs/*.md")
    tree.write("WORKSPACE", b"")
    tree.write(".bazelignore", b"share\n")
    archive = scratch / f"{name}.tar.gz"
    pack(tree.path, name, archive)
    return Path(shutil.move(archive, output / archive.name))


def pack(folder: Path, name: str, archive: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry.replace(mtime=_EPOCH, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    with (
        gzip.GzipFile(archive, "wb", compresslevel=6, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", dereference=True) as tar,
    ):
        tar.add(folder, name, filter=anonymous)


def write_wheel(build: Build, scratch: Path, output: Path) -> Path:
    """pip puts a wheel's `data` into the environment's top folder, which so becomes the tree.

    It is the archive's tree to the byte, so that a runtime that is built for one serves both.
    """
    name = f"stoker-{version()}"
    contents = Folder(scratch / name)
    install(build, contents.path / f"{name}.data/data", for_this_machine=False)
    install_python(contents, ".")
    contents.copy_all(f"{name}.dist-info", DIST_INFO, "*")
    description = (
        f"Wheel-Version: 1.0\nGenerator: stoker\nRoot-Is-Purelib: false\nTag: {_WHEEL_TAG}\n"
    )
    contents.write(f"{name}.dist-info/WHEEL", description.encode())
    wheel = scratch / f"{name}-{_WHEEL_TAG}.whl"
    os.environ["SOURCE_DATE_EPOCH"] = str(_EPOCH)
    with WheelFile(wheel, "w") as file:
        file.write_files(str(contents.path))
    return Path(shutil.move(wheel, output / wheel.name))
