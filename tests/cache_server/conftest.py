import json
import random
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
    """`stoker compile` of one model, on a machine with no local store."""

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


def builder_of(model, sizes, folder):
    import harness
    import torch

    return Builder(harness.export(model, folder, list(map(torch.ones, sizes)))[1], folder)


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    """A dozen kernels, and no blob that is too large for Redis."""

    def model(*inputs):
        return [x * (index + 2) for index, x in enumerate(inputs)]

    builder = builder_of(model, range(4, 52, 4), tmp_path_factory.mktemp("builds"))
    assert builder.kernels == 12
    return builder


@pytest.fixture(scope="session")
def large_builder(tmp_path_factory):
    """Its plan goes to S3, since it holds a long message that does not compress."""
    import torch

    message = random.Random(0).randbytes(300_000).hex()

    def model(x):
        torch.ops.aten._assert_async.msg(x, message)
        return x * 2

    return builder_of(model, [1], tmp_path_factory.mktemp("builds"))
