"""Whom the clients of the server, of Redis and of S3 trust."""

import shutil
import subprocess

import pytest
from cache_server.processes import Nginx, Stoker, Valkey, free_port, tls_flags
from mounts import after_mounting

VARIABLES = ["STOKER_CA_FILE", "AWS_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"]


@pytest.fixture(scope="module")
def keys(certificate):
    return certificate()


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)


def server_client(folder, keys, _request):
    server = Stoker(folder, "--tls-cert", keys[0], "--tls-key", keys[1])

    def connects(own="", under=()):
        command = ["stoker", "stats", "--cache", f"https://127.0.0.1:{server.port}"]
        result = subprocess.run(
            [*under, "env", f"STOKER_CA_FILE={own}", *command], capture_output=True, text=True
        )
        assert result.returncode == 0 or "certificate" in result.stderr
        return result.returncode == 0

    return server, connects


def is_ready(folder, *flags, **options):
    with Stoker(folder / str(free_port()), *flags, **options) as server:
        return server.is_ready()


def redis_client(folder, keys, _request):
    port = free_port()

    def connects(own="", under=()):
        flags = ["--redis-ca-file", own] if own else []
        return is_ready(folder, "--redis", f"rediss://127.0.0.1:{port}", *flags, under=under)

    return Valkey(folder, *tls_flags(port, *keys)), connects


def s3_client(folder, keys, request):
    port, s3_port = free_port(), request.getfixturevalue("s3").ports["s3.port"]
    in_front = f"""listen 127.0.0.1:{port} ssl;
        ssl_certificate {keys[0]}; ssl_certificate_key {keys[1]};
        location / {{ proxy_pass http://127.0.0.1:{s3_port}; proxy_set_header Host $http_host; }}"""

    def connects(own="", under=()):
        url = f"https://127.0.0.1:{port}/cache/authorities"
        return is_ready(folder, "--s3", url, under=under, AWS_CA_BUNDLE=str(own))

    return Nginx(folder, in_front), connects


@pytest.fixture(params=[server_client, redis_client, s3_client])
def connects(request, keys, tmp_path):
    peer, connects = request.param(tmp_path / "peer", keys, request)
    with peer:
        yield connects


def test_the_variables_hold_unless_it_has_its_own_file(
    connects, keys, certificate, tmp_path, monkeypatch
):
    assert not connects()
    (folder := tmp_path / "hashed").mkdir()
    shutil.copy(keys[0], folder / "ours.pem")
    subprocess.run(["openssl", "rehash", folder], check=True)
    stranger = certificate()[0]
    for name, value in (("SSL_CERT_FILE", keys[0]), ("SSL_CERT_DIR", f"/absent:{folder}")):
        with monkeypatch.context() as changed:
            changed.setenv(name, str(value))
            assert connects()
            assert not connects(own=stranger)
    monkeypatch.setenv("SSL_CERT_FILE", str(stranger))
    assert connects(own=keys[0])


def test_without_them_it_trusts_the_system(connects, keys):
    script = 'mount -t tmpfs tmpfs /etc/ssl && install -D "$0" /etc/ssl/certs/ca-certificates.crt'
    assert connects(under=after_mounting(script, keys[0]))
