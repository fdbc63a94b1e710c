import json
import os
import shutil
import subprocess
from types import SimpleNamespace

import harness
import pytest
import torch
from cache_server.processes import Stoker
from safetensors.torch import save_file


class Scorer(torch.nn.Module):
    """Two kernels, of which `activation` is in one."""

    def __init__(self, activation):
        super().__init__()
        self.activation = activation
        self.scale = torch.nn.Parameter(torch.randn(8))
        self.shift = torch.nn.Parameter(torch.randn(3))

    def forward(self, x, y):
        return x * self.scale, self.activation(y + self.shift)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Two versions of scorer.stk, for sm_80 and sm_90, which share their weights."""
    folder = tmp_path_factory.mktemp("models")
    inputs = {"x": torch.randn(5, 8), "y": torch.randn(7, 3)}
    save_file(inputs, folder / "inputs.safetensors")

    def build(name, activation):
        torch.manual_seed(0)
        module, archive = harness.export(Scorer(activation), folder / name, inputs.values())
        harness.compile_archives([archive], folder / name / "scorer.stk", arch="sm_80,sm_90")
        return SimpleNamespace(module=module, archive=archive, bundle=folder / name / "scorer.stk")

    old, new = build("old", torch.relu), build("new", torch.tanh)
    save_file(old.module.state_dict(), folder / "model.safetensors")
    return SimpleNamespace(
        old=old,
        new=new,
        inputs=inputs,
        inputs_file=folder / "inputs.safetensors",
        weights=folder / "model.safetensors",
    )


@pytest.fixture(scope="session")
def large_weights(models, tmp_path_factory):
    """Nine pieces of 8 MiB that do not compress, and a short one."""
    path = tmp_path_factory.mktemp("weights") / "large.safetensors"
    padding = torch.frombuffer(bytearray(os.urandom(72 << 20)), dtype=torch.uint8)
    save_file(models.old.module.state_dict() | {"padding": padding}, path)
    return path


@pytest.fixture
def server(tmp_path):
    with Stoker(tmp_path / "server") as running:
        yield running


class Machine:
    """Runs `stoker` with a local store of its own. Keyword arguments are variables."""

    def __init__(self, store, url, **variables):
        self.store = store
        self.variables = {"STOKER_CACHE_DIR": store, "STOKER_CACHE_URL": url, "STOKER_OFFLINE": 0}
        self.variables |= variables

    def environment(self, **variables):
        return os.environ | {name: str(x) for name, x in (self.variables | variables).items()}

    def run(self, *args, status=0, **variables):
        return harness.run_stoker(*args, status=status, env=self.environment(**variables))

    def json(self, *args, **options):
        return json.loads(self.run(*args, "--json", **options).stdout)

    def refusal(self, *args, status=1, **variables):
        return self.run(*args, status=status, **variables).stderr

    def prewarm(self, release, arch="sm_90", **options):
        return self.json("prewarm", release, "--arch", arch, **options)

    def tags(self, *args):
        releases = self.json("release", "list", *args)["releases"]
        return {release["digest"]: release["tags"] for release in releases}

    def blobs(self):
        return {path.name for path in self.store.glob("blobs/*/*")}

    def weights(self):
        return [path.read_bytes() for path in self.store.glob("checkpoints/*/*")]


@pytest.fixture
def new_machine(tmp_path, server):
    yield lambda name, url=server.url, **variables: Machine(tmp_path / name, url, **variables)
    shutil.rmtree(tmp_path / "server/data", ignore_errors=True)


@pytest.fixture
def ci(new_machine):
    return new_machine("ci")


@pytest.fixture
def node(new_machine):
    return new_machine("node")


@pytest.fixture(scope="session")
def new_key(tmp_path_factory):
    """Returns the files of a private key and of its public one."""

    def make():
        folder = tmp_path_factory.mktemp("key")
        for command in ("genpkey -algorithm ed25519 -out key", "pkey -in key -pubout -out public"):
            subprocess.run(["openssl", *command.split()], cwd=folder, check=True)
        return folder / "key", folder / "public"

    return make
