"""An installed tree. docs/install.md has its layout."""

import functools
import json
from pathlib import Path, PurePath

from distribution.build import CHECKOUT, DIST_INFO, Build, version
from distribution.folder import Folder
from distribution.libraries import Libraries
from distribution.notices import write_notices
from distribution.recipe import RECIPE, install_sources, write_recipe

PYTHON = "lib/python"
_COMMAND = "bin/stoker"
_PUBLIC_HEADERS = [
    "artifact/error.h",
    "client/jit/jit.h",
    "client/jit/jit_detail.h",
    "client/runtime/model.h",
]


def install(build: Build, prefix: Path, *, for_this_machine: bool) -> Folder:
    """A tree for this machine also finds LibTorch and NVRTC in the pinned environment."""
    tree = Folder(prefix)
    recipe = prefix / RECIPE
    earlier = set(json.loads(recipe.read_text())["files"]) if recipe.exists() else set()

    programs = {n: build.execution_root / p["file"] for n, p in build.inventory["programs"].items()}
    extra_run_path = [str(build.environment / "lib")] if for_this_machine else []
    libraries = Libraries(build, list(programs.values()), extra_run_path)
    libraries.install(tree)
    for name, source in programs.items():
        libraries.install_program(tree, name, source, is_command=name == _COMMAND)
    for header in _PUBLIC_HEADERS:
        tree.copy(f"include/stoker/{PurePath(header).name}", CHECKOUT / header)
    _install_cmake_package(tree)
    install_python(tree, PYTHON)
    tree.copy_all(f"{PYTHON}/{DIST_INFO.name}", DIST_INFO, "*")
    tree.copy("share/doc/stoker/LICENSE", CHECKOUT / "LICENSE")
    notices = functools.partial(write_notices, build.environment, libraries.names)
    tree.make("share/doc/stoker/THIRD-PARTY.txt", [build.environment / "conda-meta"], notices)
    install_sources(build, tree, libraries, _PUBLIC_HEADERS)
    write_recipe(build, tree, libraries)

    for name in earlier - tree.files:
        (prefix / name).unlink(missing_ok=True)
    return tree


def install_python(tree: Folder, folder: str) -> None:
    tree.copy_all(folder, CHECKOUT / "client/python", "stoker/*.py", "stoker/py.typed")
    tree.copy_all(folder, CHECKOUT / "compiler/capture/python", "stoker_capture/*.py")


def _install_cmake_package(tree: Folder) -> None:
    sources = CHECKOUT / "distribution/cmake"
    tree.copy_all("lib/cmake/stoker", sources, "*.cmake")
    check = (sources / "stoker-config-version.cmake.in").read_text().replace("@VERSION@", version())
    tree.write("lib/cmake/stoker/stoker-config-version.cmake", check.encode())
