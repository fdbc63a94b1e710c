"""The conformance suite of storage_test.cc, on real Redis and S3."""

import os
import subprocess
from pathlib import Path

import pytest
from cache_server.processes import (
    ROOT,
    S3_ACCOUNT,
    Sentinel,
    Stoker,
    Valkey,
    free_port,
    tls_flags,
    wait_until,
)


@pytest.fixture(scope="module")
def conforms():
    built = os.environ.get("STOKER_BAZEL_BIN")
    if not built:
        command = [ROOT / "dev", "bazel", "build", "//tests/cache_server:storage_test"]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    suite = Path(built or ROOT / "bazel-bin") / "tests/cache_server/storage_test"

    def run(**backends):
        environment = os.environ | S3_ACCOUNT | backends
        result = subprocess.run([suite], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]

    return run


def test_redis(conforms, valkey):
    conforms(STOKER_TEST_REDIS=valkey.url)
    assert "stoker:used" in valkey.call("KEYS", "*")


def test_sqlite_with_s3(conforms, s3):
    conforms(STOKER_TEST_S3=s3.url)


def tls_valkey(folder, certificate, key):
    port = free_port()
    return Valkey(folder, *tls_flags(port, certificate, key), password="p@ss"), port


def test_redis_over_tls_with_a_password_and_s3(conforms, s3, certificate, tmp_path):
    cert, key = certificate()
    valkey, port = tls_valkey(tmp_path, cert, key)
    with valkey:
        url = f"rediss://:p%40ss@127.0.0.1:{port}"
        conforms(STOKER_TEST_REDIS=url, STOKER_CA_FILE=str(cert), STOKER_TEST_S3=s3.url)


def test_sentinel_over_tls(certificate, tmp_path):
    cert, key = certificate()
    master, master_port = tls_valkey(tmp_path / "master", cert, key)
    port = free_port()
    flags = [*tls_flags(port, cert, key), "--tls-replication", "yes", "--tls-ca-cert-file", cert]
    with master, Sentinel(tmp_path / "sentinel", master, *flags, master_port=master_port):
        url = f"rediss+sentinel://:p%40ss@127.0.0.1:{port}/main"
        with Stoker(tmp_path / "server", "--redis", url, "--redis-ca-file", cert) as server:
            wait_until(server.is_ready)
        assert master.call("GET", "stoker:format") == "1"


def expect_not_ready(folder, cause, *flags, **environment):
    with Stoker(folder, *flags, **environment) as server:
        assert not server.is_ready()
        wait_until(lambda: cause in server.log.read_text())
        assert "hunter2" not in server.log.read_text()


def test_a_redis_that_cannot_be_trusted_or_entered_is_named(certificate, tmp_path):
    cert, key = certificate("DNS:elsewhere.invalid")
    valkey, port = tls_valkey(tmp_path, cert, key)
    with valkey:
        secure = ["--redis", f"rediss://:p%40ss@127.0.0.1:{port}"]
        expect_not_ready(tmp_path / "a", "self-signed certificate", *secure)
        expect_not_ready(tmp_path / "b", "mismatch", *secure, "--redis-ca-file", cert)
        plain = f"127.0.0.1:{valkey.port}"
        expect_not_ready(tmp_path / "c", "WRONGPASS", "--redis", f"redis://:hunter2@{plain}")
        valkey.call("SET", "stoker:format", 2)
        expect_not_ready(tmp_path / "d", "schema version 2", "--redis", f"redis://:p%40ss@{plain}")


def test_a_bucket_that_cannot_be_used_is_named(s3, tmp_path):
    expect_not_ready(tmp_path / "a", "NoSuchBucket", "--s3", s3.url + "-absent")
    expect_not_ready(tmp_path / "b", "HTTP 403", "--s3", s3.url, AWS_SECRET_ACCESS_KEY="hunter2")
