"""The release archive, unpacked where it was not built."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from distribution_user import PINNED, ROOT

NVRTC = ["libnvrtc.so.13", "libnvrtc-builtins.so.13.0"]


def copy_nvrtc(folder):
    folder.mkdir(parents=True)
    for name in NVRTC:
        shutil.copy(PINNED / "lib" / name, folder)
    return folder / NVRTC[0]


def test_it_has_one_top_folder_and_no_path_of_the_build_machine(archive):
    with tarfile.open(archive) as tar:
        assert {entry.name.partition("/")[0] for entry in tar} == {archive.name[: -len(".tar.gz")]}
        for entry in filter(tarfile.TarInfo.isfile, tar):
            contents = tar.extractfile(entry).read()
            assert bytes(PINNED) not in contents, entry.name
            assert bytes(ROOT) + b"/" not in contents, entry.name


def test_building_serving_and_prewarming_need_neither_conda_nor_libtorch(unpacked, exported, user):
    nvrtc = copy_nvrtc(user.home / "cuda/lib64")
    stoker = unpacked / "bin/stoker"
    user.env = {"HOME": str(user.home), "CUDA_HOME": str(user.home / "cuda"), "LD_DEBUG": "libs"}
    serve = [stoker, "serve", "--dir", user.home / "server", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env={}) as server:
        try:
            cache = ["--cache", server.stdout.readline().split()[-1]]
            log = user.run(stoker, "compile", exported, "--arch", "90", "-o", "m.stk", *cache)
            log += user.run(stoker, "push", "r:v1", "m.stk", *cache)
            log += user.run(stoker, "prewarm", "r:v1", "--arch", "90", *cache)
        finally:
            server.terminate()
    assert "1 compiled" in log and "fetched" in log
    loaded = {Path(path).resolve() for path in re.findall(r"calling init: (.*)", log)}
    assert nvrtc in loaded
    others = {p.name for p in loaded if unpacked not in p.parents and p.parent != nvrtc.parent}
    glibc = r"(ld-linux-x86-64|lib(c|cuda|dl|m|nss_\w+|pthread|resolv|rt))\.so.*"
    assert not [name for name in others if not re.fullmatch(glibc, name)]

    user.env = {"HOME": str(user.home)}
    assert "set STOKER_TORCH" in user.run(stoker, "verify", "m.stk", status=1)
    assert "Example:" in user.run(stoker, "verify", "--help")


@pytest.mark.parametrize(
    ("variable", "folder"),
    [
        ("CUDA_HOME", "lib64"),
        ("CONDA_PREFIX", "lib"),
        ("CONDA_PREFIX", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("VIRTUAL_ENV", "lib/python3.13/site-packages/nvidia/cu13/lib"),
        ("LD_LIBRARY_PATH", "."),
    ],
)
def test_nvrtc_is_found(unpacked, tmp_path, variable, folder):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    for name in NVRTC:
        (tmp_path / folder / name).write_text(name)
    command = [unpacked / "bin/stoker", "nvrtc"]
    found = subprocess.check_output(command, env={variable: tmp_path}, text=True)
    assert found == f"{tmp_path / folder / NVRTC[0]}\n"


def test_its_libraries_cannot_be_mixed_with_a_programs_own(unpacked):
    files = [*(unpacked / "lib").glob("*.so"), *(unpacked / "lib/stoker").glob("*.so*")]
    symbols = subprocess.check_output([PINNED / "bin/x86_64-conda-linux-gnu-nm", "-D", *files])
    assert b" stoker_curl_easy_init" in symbols
    assert not re.findall(rb" [A-Z] (?:curl|EVP|OPENSSL|SSL|ZSTD|zip)_\w+(?:@|\n)", symbols)
    assert all(
        "-stoker.so" in name for name in os.listdir(unpacked / "lib/stoker") if ".so" in name
    )
