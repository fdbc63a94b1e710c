"""What `stoker build-runtime` needs for another LibTorch. See cli/libtorch/recipe.h."""

import functools
import hashlib
import importlib.metadata
import json
import tempfile
from pathlib import Path, PurePath

from distribution.build import CHECKOUT, Build
from distribution.folder import Folder
from distribution.libraries import FOLDER, Libraries, run_path

RECIPE = "share/stoker/runtime/recipe.json"
_FOLDER = "share/stoker/runtime"
_THIRD_PARTY_HEADERS = ["fmt/*.h"]


def install_sources(build: Build, tree: Folder, libraries: Libraries, public: list[str]) -> None:
    """`public` lists the headers that are included as "stoker/NAME"."""
    sources = {name for p in build.inventory["programs"].values() for name in p["sources"]}
    for name in sources.union(build.inventory["headers"]):
        tree.copy(f"{_FOLDER}/{name}", CHECKOUT / name)
    for name in public:
        # `#pragma once` would not see that two copies are one header.
        tree.write(f"{_FOLDER}/stoker/{PurePath(name).name}", f'#include "{name}"\n'.encode())
    tree.copy_all(f"{_FOLDER}/third_party", build.environment / "include", *_THIRD_PARTY_HEADERS)

    objects = [build.execution_root / name for name in build.inventory["objects"]]
    archive = functools.partial(_write_archive, build, objects, libraries)
    tree.make(f"{_FOLDER}/libstoker_core.a", objects, archive)
    # std::stacktrace, which GCC has only as a static library.
    experimental = Path(build.run("g++", "-print-file-name=libstdc++exp.a").strip())
    strip = functools.partial(build.run, "strip", "-D", "--strip-debug", experimental, "-o")
    tree.make(f"{_FOLDER}/libstdc++exp.a", [experimental], strip)

    torch = importlib.metadata.version("torch").partition("+")[0]
    check = CHECKOUT / "distribution/libtorch_check.h.in"
    tree.copy(f"{_FOLDER}/{check.name}", check)
    header = check.read_text().replace("@VERSION@", torch)
    tree.write("include/stoker/libtorch_check.h", header.encode())
    tree.write(f"{FOLDER}/torch-version", f"{torch}\n".encode())


def write_recipe(build: Build, tree: Folder, libraries: Libraries) -> None:
    """This comes last, since it lists the tree."""
    programs = {name: p for name, p in build.inventory["programs"].items() if p["sources"]}
    built = [build.execution_root / program["file"] for program in programs.values()]
    identity = hashlib.sha256()
    for name in sorted(tree.files):
        # The carried libraries are large, and change only with the programs that link them.
        identity.update(b"" if name.startswith(FOLDER) else (tree.path / name).read_bytes())
    core = f"{_FOLDER}/libstoker_core.a"
    recipe = {
        "identity": identity.hexdigest()[:16],
        "files": sorted({*tree.files, RECIPE}),
        # The core comes again for what libstdc++exp asks of a newer libstdc++.
        "libraries": [core, f"{_FOLDER}/libstdc++exp.a", core, *libraries.in_any_process(built)],
        "programs": {
            name: {"sources": program["sources"], "link_flags": _link_flags(name)}
            for name, program in programs.items()
        },
    }
    tree.write(RECIPE, json.dumps(recipe, indent=1).encode())


def _link_flags(program: str) -> list[str]:
    flags = ["-pthread", "-ldl", "-Wl,--allow-shlib-undefined", "-Wl,--enable-new-dtags"]
    flags += [f"-Wl,-rpath,{folder}" for folder in run_path(program, [FOLDER])]
    if program.endswith(".so"):
        flags += ["-shared", "-Wl,-z,defs", f"-Wl,-soname,{PurePath(program).name}"]
    return flags


def _write_archive(build: Build, objects: list[Path], libraries: Libraries, target: Path) -> None:
    build.run("ar", "qcD", target, *objects)
    with tempfile.NamedTemporaryFile("w") as symbols:
        symbols.write(libraries.renamed_symbols)
        symbols.flush()
        build.run("objcopy", "-D", f"--redefine-syms={symbols.name}", target)
