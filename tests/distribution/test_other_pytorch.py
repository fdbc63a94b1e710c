"""A PyTorch that the packages were not built for. `./dev check pypi` tries real ones."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from distribution_user import PINNED, prefix_of

PROJECT = """\
cmake_minimum_required(VERSION 3.19)
project(project CXX)
set(ENV{CXX} hollow)
find_package(stoker REQUIRED)
add_custom_target(show ALL COMMAND echo "command $<TARGET_FILE:stoker::command>" VERBATIM)
"""


@pytest.fixture
def libtorch(user):
    """The pinned LibTorch, under another version's name."""

    def create(version):
        folder = user.home / f"libtorch {version}"
        folder.mkdir()
        (folder / "build-version").write_text(f"{version}+cu130\n")
        for name in ("include", "lib"):
            (folder / name).symlink_to(PINNED / name)
        return folder

    user.env["XDG_CACHE_HOME"] = str(user.home / "cache")
    return create


@pytest.fixture
def outputs(user, libtorch):
    """Lists what a compiler wrote. It writes empty files, for tests of when there is a build."""
    script = 'while [ "$1" != -o ]; do shift; done; : >"$2"; echo "$2" >>"$HOME/outputs"'
    user.add_program("hollow", script)
    user.env |= {"CXX": "env hollow", "STOKER_TORCH": str(libtorch("2.12.1"))}
    return lambda: (user.home / "outputs").read_text().splitlines()


def test_the_wheel_and_the_archive_build_once_between_them(user, unpacked, venv, outputs):
    user.add_program("killer", 'kill -KILL "$BUILDER"')
    interrupted = "BUILDER=$$ CXX=killer exec stoker build-runtime"
    user.run("bash", "-c", interrupted, status=-signal.SIGKILL)
    with ThreadPoolExecutor() as pool:
        commands = [tree / "bin/stoker" for tree in (venv, unpacked)]
        logs = pool.map(lambda stoker: user.run(stoker, "build-runtime"), commands)
    (copy,) = {Path(log.splitlines()[-1]) for log in logs}
    assert list(copy.parent.iterdir()) == [copy]
    assert len(outputs()) == len(set(outputs())) > 0


def test_cmake_builds_a_deleted_runtime_again(user, venv, outputs):
    (user.home / "CMakeLists.txt").write_text(PROJECT)
    user.env["PATH"] += f":{prefix_of('packaging')}/bin"
    user.run("cmake", "-B", "build", "-DCMAKE_CXX_COMPILER=g++")
    first = outputs()
    shutil.rmtree(user.home / "cache/stoker-runtimes")
    assert f"command {venv}/bin/stoker" in user.run("cmake", "--build", "build")
    assert len(outputs()) == 2 * len(first)


def test_a_mismatch_that_cannot_be_mended_is_a_message(user, unpacked, libtorch, exported):
    stoker = unpacked / "bin/stoker"
    user.run(stoker, "compile", exported, "--arch", "sm_90", "-o", "m.stk")
    verify = [stoker, "verify", "m.stk", "--device", "sim"]
    other = libtorch("2.12.1")
    message = user.run(*verify, status=1, STOKER_TORCH=other, CXX="absent-compiler")
    assert "built for PyTorch 2.13.0" in message and "has 2.12.1" in message
    assert "absent-compiler: No such file" in message and "GCC 12 or newer" in message
    message = user.run(*verify, status=1, STOKER_TORCH=other, XDG_CACHE_HOME="/dev/null")
    assert "/dev/null/stoker-runtimes" in message and "XDG_CACHE_HOME" in message
    assert "GCC" not in message
    assert "stoker build-runtime" in user.run(stoker, "doctor", STOKER_TORCH=other)
    assert "needs 2.11 or newer" in user.run(*verify, status=1, STOKER_TORCH=libtorch("2.9.1"))
    assert "has no lib/libtorch_cpu.so" in user.run(*verify, status=1, STOKER_TORCH=user.home)


def test_python_reports_it_too(user):
    script = "import torch; torch.__version__ = '2.12.1'; import stoker; stoker.load('m.stk')"
    package = user.home / "torch"
    package.mkdir()
    (package / "version.py").write_text("__version__ = '2.12.1'\n")
    (package / "lib").symlink_to(PINNED / "lib")
    script = script.replace("stoker.load", f"torch.__path__[0] = '{package}'; stoker.load")
    message = user.run("python", "-c", script, status=1, CXX="absent-compiler")
    assert "Error: the runtime was built for PyTorch 2.13.0" in message


def test_the_headers_refuse_another_version(user, unpacked):
    (user.home / "torch/headeronly").mkdir(parents=True)
    (user.home / "torch/headeronly/version.h").write_text('#define TORCH_VERSION "2.12.1"\n')
    header = unpacked / "include/stoker/libtorch_check.h"
    message = user.run("g++", "-std=c++20", "-I.", "-fsyntax-only", "-xc++", header, status=1)
    assert "built for LibTorch 2.13.0, but these are the headers of 2.12.1" in message


def test_the_runtime_is_built_from_the_archive_alone(user, unpacked, libtorch, exported):
    stoker = shutil.copytree(unpacked, user.home / "tree") / "bin/stoker"
    user.run(stoker, "compile", exported, "--arch", "sm_90", "-o", "m.stk")
    # Unoptimised, it takes half the time.
    user.add_program("quick", f'exec {PINNED}/bin/x86_64-conda-linux-gnu-g++ "$@" -O0')
    user.env["STOKER_TORCH"] = str(libtorch("2.13.0a0"))
    assert "Building one" in user.run(stoker, "build-runtime", "--in-place", CXX="quick")
    assert user.run(stoker, "build-runtime", CXX="false") == f"{user.home}/tree\n"
    user.run(stoker, "verify", "m.stk", "--device", "sim")
    assert not (user.home / "cache/stoker-runtimes").exists()
