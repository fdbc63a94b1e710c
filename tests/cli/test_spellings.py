"""Files, paths and URLs as people write them, from a server's settings through to a cache hit."""

import json

import harness
import pytest
import torch
from cache_server.processes import Stoker


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return harness.export(torch.neg, tmp_path_factory.mktemp("my model"), [torch.ones(4)])[1]


@pytest.mark.parametrize(
    ("start", "end", "size", "max_bytes", "path"),
    [
        ("", "", "10G", 10 << 30, "/"),
        ("", "\n", "10GB", 10**10, "/behind/a/proxy"),
        ("\ufeff", "\r\n", "10GiB", 10 << 30, "/cache/"),
    ],
    ids=["bare", "final newline", "Windows"],
)
def test_a_build_reaches_the_server(
    archive, tmp_path, monkeypatch, start, end, size, max_bytes, path
):
    folder = tmp_path / "My Documents"
    folder.mkdir()

    def write(name, *lines):
        (folder / name).write_bytes((start + (end or "\n").join(lines) + end).encode())
        return folder / name

    tokens = folder / "all tokens.txt"
    token = harness.run_stoker("token", "ci", "--tokens", tokens, "--role", "write").stdout
    write(tokens.name, *tokens.read_text().splitlines())
    settings = write("server settings.conf", f"max-size = {size}", f"tokens = {tokens.name}")
    monkeypatch.setenv("STOKER_TOKEN_FILE", str(write("my token", token.strip())))

    with Stoker(tmp_path, "--config", settings, directory=folder / "server data") as server:
        compiled = []
        for store, url in ("first store", server.url + path), ("second store", server.url):
            monkeypatch.setenv("STOKER_CACHE_DIR", str(folder / store))
            report = harness.compile_archives([archive], folder / "a b.stk", "--cache", url)
            compiled.append(report["compiled"])
        assert compiled == [1, 0]
        statistics = harness.run_stoker("stats", "--cache", server.url + path, "--json").stdout
        assert json.loads(statistics)["server"]["max_bytes"] == max_bytes

        monkeypatch.delenv("STOKER_TOKEN_FILE")
        assert "token" in harness.run_stoker("stats", "--cache", server.url, status=1).stderr
