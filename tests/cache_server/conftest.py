import json
import subprocess
from types import SimpleNamespace

import pytest
from cache_server.processes import SeaweedFS, Valkey


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path / "valkey") as server:
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with SeaweedFS(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """Makes a self-signed certificate for a name, and returns its file and its key's."""

    def make(name="IP:127.0.0.1"):
        folder = tmp_path_factory.mktemp("tls")
        command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -out cert -keyout key"
        subprocess.run(
            [*command.split(), "-addext", f"subjectAltName={name}"],
            cwd=folder,
            check=True,
            capture_output=True,
        )
        return folder / "cert", folder / "key"

    return make


class Builder:
    """`stoker compile` of a model with a dozen kernels, on a machine with no local store."""

    def __init__(self, archive, folder):
        self.archive = archive
        self.folder = folder
        self.builds = 0
        self.bundle = None
        alone = self.build("")
        self.bundle, self.kernels, self.keys = alone.bundle, alone.kernels, alone.model_keys

    def start(self, url):
        self.builds += 1
        (self.folder / str(self.builds)).mkdir()
        output = self.folder / str(self.builds) / "model.stk"
        flags = ["--arch", "sm_90", "--json", "--jobs", "1", "--no-local-store", "--cache", url]
        command = ["stoker", "compile", self.archive, *flags, "-o", output]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def finish(self, process):
        """Whatever the server did, the build must succeed and give the same bytes."""
        out, err = process.communicate()
        assert process.returncode == 0, err
        bundle = process.args[-1].read_bytes()
        assert self.bundle in (None, bundle)
        warnings = [line for line in err.splitlines() if "warning" in line]
        return SimpleNamespace(**json.loads(out), bundle=bundle, warnings=warnings)

    def build(self, url):
        return self.finish(self.start(url))

    def expect_hit(self, url):
        result = self.build(url)
        assert (result.compiled, result.warnings) == (0, [])

    def expect_miss(self, url, warning=None):
        result = self.build(url)
        assert result.compiled == self.kernels
        assert len(result.warnings) == bool(warning), result.warnings
        assert all(warning in line for line in result.warnings), result.warnings


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    import harness
    import torch

    def model(*inputs):
        return [x * (index + 2) for index, x in enumerate(inputs)]

    folder = tmp_path_factory.mktemp("builds")
    inputs = [torch.ones(4 * size) for size in range(1, 13)]
    builder = Builder(harness.export(model, folder, inputs)[1], folder)
    assert builder.kernels == len(inputs)
    return builder
