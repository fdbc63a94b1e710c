"""Real Bazel workspaces outside the checkout, a real server, and the installed `stoker`."""

import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class Workspace:
    """A copy of an example. With no disk cache, a kernel is compiled or comes from a server."""

    def __init__(self, home, example):
        self.path = home / "workspace"
        self.built = self.path / "bazel-bin"
        self.output_base = home / "output"
        ignored = shutil.ignore_patterns("bazel-*", "__pycache__")
        shutil.copytree(ROOT / "examples" / example, self.path, ignore=ignored)
        for name in ("MODULE.bazel", "WORKSPACE"):
            if (self.path / name).exists():
                self.edit(name, '"../.."', json.dumps(str(ROOT)))

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.path / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def bazel(self, command, *args, status=0):
        startup = [
            ROOT / "dev",
            "bazel",
            f"--output_base={self.output_base}",
            "--max_idle_secs=300",
        ]
        result = subprocess.run(
            [*startup, command, "--disk_cache=", "--noshow_progress", *args],
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    def close(self):
        command = [ROOT / "dev", "bazel", f"--output_base={self.output_base}", "clean", "--expunge"]
        subprocess.run(command, cwd=self.path, capture_output=True, check=True)


@pytest.fixture(scope="module")
def new_workspace(tmp_path_factory):
    assert "STOKER_PREFIX" in os.environ, "Run these tests with ./dev test."
    workspaces = []

    def create(example):
        workspaces.append(Workspace(tmp_path_factory.mktemp(example), example))
        return workspaces[-1]

    yield create
    for workspace in workspaces:
        workspace.close()


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    command = ["stoker", "serve", "--dir", directory, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.fullmatch(r"listening on (\S+)\n", server.stdout.readline())[1]
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def stoker_json():
    def run(*args):
        result = subprocess.run(["stoker", *args, "--json"], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture
def check_machine_code(stoker_json, tmp_path):
    """No kernel of an encoder spills, and its activations move 128 bits at a time."""

    def check(bundle):
        report = stoker_json("inspect", bundle, "--extract", tmp_path)
        heavy = {"aten.layer_norm.default", "aten.gelu.default", "aten.linalg_vector_norm.default"}
        assert heavy <= {name for kernel in report["kernels"] for name in kernel["operators"]}
        for kernel, architecture in itertools.product(report["kernels"], report["architectures"]):
            cubin = tmp_path / f"{kernel['name']}.{architecture}.cubin"
            usage = subprocess.check_output(["cuobjdump", "-res-usage", cubin], text=True)
            assert re.search(r"STACK:0 SHARED:\d+ LOCAL:0", usage)
            if not heavy & set(kernel["operators"]):
                continue
            sass = subprocess.check_output(["cuobjdump", "-sass", cubin], text=True)
            assert f"code for {architecture}" in sass
            assert "LDG.E.128" in sass
            assert set(re.findall(r"ST[GL]\S*", sass)) == {"STG.E.128"}
            assert "SHFL.BFLY" in sass or kernel["operators"] == ["aten.gelu.default"]

    return check
