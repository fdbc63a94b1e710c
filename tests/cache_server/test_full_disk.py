"""A server on a real file system that fills up: a small tmpfs, in a mount namespace of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from cache_server import wire
from cache_server.processes import Stoker


class SmallDisk:
    def __init__(self, folder, holder):
        self.enter = ["nsenter", f"--target={holder}", "-U", "-m", "--preserve-credentials"]
        self.folder = folder
        self.seen_from_outside = Path(f"/proc/{holder}/root{folder}")

    def fill(self):
        with (self.seen_from_outside / "filler").open("wb", buffering=0) as filler:
            with pytest.raises(OSError, match="No space"):
                while True:
                    filler.write(bytes(4096))


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=12m tmpfs "$0" && echo mounted && read -r _'
    command = ["unshare", "--map-root-user", "--mount", "bash", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system does not let a user mount a tmpfs")
        yield SmallDisk(folder, holder.pid)


def upload(server, size):
    """Returns the status, and a check that the file is served."""
    data = os.urandom(size)
    path = f"/cas/{wire.digest(data).hex()}"
    return server.request("PUT", path, data)[0], lambda: server.request("GET", path) == (200, data)


@pytest.mark.parametrize("restart", [False, True])
def test_it_serves_on_a_full_disk_and_gc_makes_room(builder, disk, tmp_path, restart):
    with Stoker(
        tmp_path, "--hot-size", 0, directory=disk.folder / "data", under=disk.enter
    ) as server:
        builder.expect_miss(server.url)
        assert (
            server.request(
                "PUT", "/v1/pins/model", wire.key_list(map(bytes.fromhex, builder.keys))
            )[0]
            == 200
        )
        status, is_served = upload(server, 2 << 20)
        assert status == 200
        disk.fill()
        if restart:
            server.kill()
            server.start()

        status, is_also_served = upload(server, 5 << 20)
        assert status == 507
        assert not is_also_served()
        builder.expect_miss(server.url + "/ns/other", "it is full")
        assert is_served()
        builder.expect_hit(server.url)

        assert json.loads(server.request("POST", "/v1/gc?max_size=0")[1])["freed_bytes"] > 2 << 20
        assert not is_served()
        builder.expect_hit(server.url)
        builder.expect_miss(server.url + "/ns/other")
        builder.expect_hit(server.url + "/ns/other")
