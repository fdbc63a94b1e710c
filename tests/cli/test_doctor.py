"""`stoker doctor`, on a sound machine and with each part broken in turn."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import pytest


@pytest.fixture
def doctor(tmp_path):
    def doctor(*arguments, status=0, program="stoker", **variables):
        settings = {"STOKER_CACHE_DIR": tmp_path / "store"} | variables
        environment = os.environ | {name: str(value) for name, value in settings.items()}
        command = [program, "doctor", "--json", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == status, result.stdout + result.stderr
        checks = json.loads(result.stdout)["checks"]
        return {check["subject"]: f"{check['state']}: {check['detail']}" for check in checks}

    return doctor


def prefix():
    return Path(shutil.which("stoker")).parents[1]


def test_a_build_machine_is_sound(doctor):
    found = doctor()
    assert all(found[part].startswith("ok") for part in ["NVRTC", "LibTorch", "Local store"])
    assert found["Server"].startswith("absent")
    assert "STOKER_CACHE_URL" in found["Server"]
    assert "ok      NVRTC " in harness.run_stoker("doctor").stdout


def test_nvrtc_without_its_builtins(doctor, tmp_path):
    (tmp_path / "libnvrtc.so.13").touch()
    found = doctor(status=1, STOKER_NVRTC=tmp_path / "libnvrtc.so.13")
    assert found["NVRTC"].startswith("broken: cannot find libnvrtc-builtins")


def test_an_old_driver_an_old_gpu_and_a_libtorch_without_cuda(doctor, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(prefix() / "lib/libstoker_sim.so")
    (tmp_path / "stoker").symlink_to(prefix() / "lib/stoker")
    found = doctor(status=1, LD_LIBRARY_PATH=tmp_path, STOKER_SIM_ARCH="sm_90")
    assert found["Driver"].startswith("ok")
    assert found["GPU 0"].endswith("build for sm_90")
    assert "CUDA build of PyTorch" in found["LibTorch"]

    old = {"STOKER_SIM_ARCH": "sm_70", "STOKER_SIM_DRIVER": "12.4"}
    found = doctor(status=1, LD_LIBRARY_PATH=tmp_path, **old)
    assert "Update the NVIDIA driver" in found["Driver"]
    assert found["GPU 0"].startswith("broken: NVRTC cannot build for sm_70")


def test_a_driver_that_is_there_and_does_not_start_is_broken(doctor, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(Path(sys.prefix, "lib/libzstd.so"))
    found = doctor(status=1, LD_LIBRARY_PATH=tmp_path)
    assert found["Driver"].startswith("broken: libcuda.so.1 has no ")
    assert "Update the NVIDIA driver" in found["Driver"]


def test_a_missing_runner(doctor, tmp_path):
    for folder in ("bin", "lib"):
        shutil.copytree(prefix() / folder, tmp_path / folder)
    assert "Install Stoker again" in doctor(status=1, program=tmp_path / "bin/stoker")["LibTorch"]


def test_a_store_that_cannot_be_written(doctor, tmp_path):
    (tmp_path / "file").touch()
    found = doctor(status=1, STOKER_CACHE_DIR=tmp_path / "file" / "store")
    assert "Set STOKER_CACHE_DIR" in found["Local store"]


def test_the_server_and_each_kind_of_token(doctor, tmp_path):
    tokens = tmp_path / "tokens"
    for role in "read", "write":
        made = harness.run_stoker("token", role, "--tokens", tokens, "--role", role)
        (tmp_path / role).write_text(made.stdout)
    (tmp_path / "wrong").write_text("wrong")
    serve = ["serve", "--dir", tmp_path / "server", "--listen", "127.0.0.1:0", "--tokens", tokens]
    with subprocess.Popen(["stoker", *serve], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]

            def token(name, status):
                return doctor("--cache", url, status=status, STOKER_TOKEN_FILE=tmp_path / name)

            assert token("write", 0)["Token"].endswith("may read and write")
            assert "may read, but not write" in token("read", 0)["Token"]
            assert token("wrong", 1)["Server"].startswith("ok")
            assert "Ask its operator" in token("wrong", 1)["Token"]
            assert "Set STOKER_TOKEN_FILE" in token("missing", 1)["Token"]
        finally:
            server.terminate()
    assert "Check the URL" in doctor("--cache", url, status=1)["Server"]
