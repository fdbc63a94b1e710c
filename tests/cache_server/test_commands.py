"""The server and its commands, as an operator meets them."""

import json
import re
import shutil
import signal
import socket
import sqlite3
import subprocess

import pytest
from cache_server import wire
from cache_server.processes import Stoker, wait_until


def stoker(*words, status=0):
    result = subprocess.run(["stoker", *map(str, words)], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result.stdout if status == 0 else result.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_prints_its_port_and_stops_cleanly(tmp_path, stop):
    (tmp_path / "server.conf").write_text("dir = my cache\r\nlisten = 127.0.0.1:0\r\n")
    command = ["stoker", "serve", "--config", tmp_path / "server.conf"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        line = server.stdout.readline()
        server.send_signal(stop)
    assert re.fullmatch(r"listening on http://127\.0\.0\.1:[1-9]\d*\n", line)
    assert server.returncode == 0
    assert (tmp_path / "my cache/index.sqlite").exists()


def test_a_stop_fails_readiness_first_and_lets_an_upload_finish(tmp_path):
    path = f"/cas/{wire.digest(b'ab').hex()}"
    with Stoker(tmp_path, "--drain-time", "2s", "--log-requests") as server:
        with (
            socket.create_connection(("127.0.0.1", server.port)) as upload,
            socket.create_connection(("127.0.0.1", server.port)) as idle,
        ):
            upload.sendall(f"PUT {path} HTTP/1.1\r\nContent-Length: 2\r\n\r\na".encode())
            server.process.terminate()
            wait_until(lambda: server.request("GET", "/readyz") == (503, b"stopping\n"))
            assert idle.recv(1) == b""
            upload.sendall(b"b")
            assert upload.recv(100).startswith(b"HTTP/1.1 200")
        assert server.process.wait() == 0
        events = server.events()
        assert [event["event"] for event in events] == ["started", "stopping", "request", "stopped"]
        assert (events[2]["path"], events[2]["status"], events[2]["received"]) == (path, 200, 2)


def test_a_log_line_is_json_whatever_a_client_sends(tmp_path):
    with Stoker(tmp_path) as server, socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b'GET /cas/"\\\xff HTTP/1.1\r\n\r\n')
        wait_until(lambda: server.events()[-1].get("path") == '/cas/"\\\xff')


def test_tokens_and_tls(builder, certificate, tmp_path, monkeypatch):
    for role in ("read", "write"):
        token = stoker(
            "token", role, "--tokens", tmp_path / "tokens", "--role", role, "--namespace", "team"
        )
        (tmp_path / role).write_text(token)
    (tmp_path / "wrong").write_text("stk_wrong")
    cert, key = certificate()
    with Stoker(tmp_path, "--tokens", "tokens", "--tls-cert", cert, "--tls-key", key) as server:
        url = f"https://127.0.0.1:{server.port}/ns/team/"
        builder.expect_miss(url, "STOKER_CA_FILE")
        monkeypatch.setenv("STOKER_CA_FILE", str(shutil.copy(cert, tmp_path / "trusted")))
        for token, warning in (
            ("wrong", "valid token"),
            ("read", "lacks the role write"),
            ("write", None),
        ):
            monkeypatch.setenv("STOKER_TOKEN_FILE", str(tmp_path / token))
            builder.expect_miss(url, warning)
        monkeypatch.setenv("STOKER_TOKEN_FILE", str(tmp_path / "read"))
        builder.expect_hit(url)
        assert "lacks the role admin" in stoker("purge", *builder.keys, "--cache", url, status=1)

        # A renewed certificate takes effect without a restart, and must be for this host.
        for old, new in zip((cert, key), certificate("DNS:elsewhere.invalid"), strict=True):
            shutil.copy(new, old)
        monkeypatch.setenv("STOKER_CA_FILE", str(cert))
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "subject name" in stoker("stats", "--cache", url, status=1))
        assert (tmp_path / "read").read_text().strip() not in server.log.read_text()


def test_a_signed_build_and_a_wary_one(builder, tmp_path, monkeypatch):
    for command in ("genpkey -algorithm ed25519 -out key", "pkey -in key -pubout -out trusted"):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True)
    with Stoker(tmp_path) as server:
        builder.expect_miss(server.url)
        monkeypatch.setenv("STOKER_TRUSTED_KEYS", str(tmp_path / "trusted"))
        builder.expect_miss(server.url, "no trusted key")
        with monkeypatch.context() as signer:
            signer.setenv("STOKER_SIGNING_KEY", str(tmp_path / "key"))
            builder.expect_miss(server.url, "no trusted key")
        builder.expect_hit(server.url)


def test_a_cold_build_uploads_each_entry_once(builder, tmp_path):
    with Stoker(tmp_path) as server:
        builder.expect_miss(server.url)
        assert server.metric("uploaded_entries_total") == builder.kernels + 1


def test_a_model_from_the_local_store_brings_its_kernels(builder, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path / "store"))
    compile_here = ["compile", builder.archive, "--arch", "sm_90", "-o", tmp_path / "model.stk"]
    with Stoker(tmp_path / "origin") as origin, Stoker(tmp_path / "empty") as server:
        builder.expect_miss(origin.url)
        stoker(*compile_here, "--cache", origin.url)  # This fetches the model's entry alone.
        stoker(*compile_here, "--cache", server.url)
        assert server.metric("requests_total") == 4
        assert server.metric("uploaded_entries_total") == builder.kernels + 1

        # Without the model's entry, a build finds every kernel under its own key.
        with sqlite3.connect(server.folder / "data/index.sqlite") as index:
            name = f"default/entry/{builder.keys[0]}".encode()
            assert index.execute("DELETE FROM items WHERE name = ?", [name]).rowcount == 1
        builder.expect_hit(server.url)


def test_stats_gc_pin_and_purge(builder, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_CACHE_DIR", str(tmp_path / "store"))
    with Stoker(tmp_path, "--max-size", "10GB") as server:
        builder.expect_miss(server.url)
        monkeypatch.setenv("STOKER_CACHE_URL", server.url)
        before = server.metric("requests_total")
        stoker("compile", builder.archive, "--arch", "sm_90", "-o", tmp_path / "model.stk")
        assert server.metric("requests_total") == before + 1

        report = json.loads(stoker("stats", "--json"))
        space = report["server"]["namespaces"]["default"]
        assert report["local"]["entries"] == 1
        assert report["server"]["max_bytes"] == 10**10
        assert (space["entries"], space["hits"]) == (builder.kernels + 1, 1)
        assert space["saved_compile_ms"] >= builder.kernels
        (model,) = space["models"]
        assert (model["name"], model["architectures"]) == ("model", ["sm_90"])
        assert "float32[4]" in model["guards"][0]
        assert re.search(r"default .* 13 +7% of 14", stoker("stats"))

        # Without --cache it leaves the server alone.
        freed = json.loads(stoker("gc", "--max-size", "0", "--json"))
        assert freed == {"freed_bytes": report["local"]["bytes"], "bytes": 0}
        stoker("pin", "production", *builder.keys)
        stoker("gc", "--max-size", "0", "--cache", server.url)
        assert server.statistics()["entries"] == 1
        builder.expect_hit(server.url)
        stoker("purge", *builder.keys)
        assert "not cached" in stoker("purge", *builder.keys, status=1)
        assert "is not a key" in stoker("purge", "abc", status=2)
        builder.expect_miss(server.url)
