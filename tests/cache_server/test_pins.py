"""What is pinned outlives Redis's data, where there is S3."""

import os

import pytest
from cache_server import wire
from cache_server.processes import Stoker, wait_until


class Entry:
    """One blob is small enough for Redis, and the other goes to S3."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.key = wire.digest(name.encode())
        self.body = wire.batch({self.key: [os.urandom(100), os.urandom(300_000)]})
        self.call("PUT", "/v1/entries", self.body)

    def call(self, *request):
        status, answer = self.server.request(*request)
        assert status == 200, answer
        return answer

    def pin(self):
        self.call("PUT", f"/v1/pins/{self.name}", wire.key_list([self.key]))
        return self

    def purge(self):
        self.call("DELETE", f"/v1/entries/{self.key.hex()}")

    def is_served(self):
        answer = self.call("POST", "/v1/lookup", wire.key_list([self.key]))
        assert answer in (self.body, wire.batch({}))
        return answer == self.body


@pytest.fixture
def server(valkey, s3, tmp_path):
    flags = ["--redis", valkey.url, "--s3", f"{s3.url}/{tmp_path.name}", "--hot-size", 0]
    with Stoker(tmp_path / "server", *flags) as server:
        yield server


def restart(valkey):
    valkey.kill()
    valkey.start()


def evict_all(server):
    # Whatever reads a pin waits until all is restored.
    wait_until(lambda: server.request("DELETE", "/v1/pins/absent")[0] == 404)
    assert server.request("POST", "/v1/gc?max_size=0")[0] == 200


def test_pinned_entries_come_back_unaided_and_no_others(server, valkey):
    pinned, unpinned = Entry(server, "pinned").pin(), Entry(server, "unpinned")
    valkey.call("FLUSHALL")
    wait_until(pinned.is_served)
    assert not unpinned.is_served()

    server.kill()
    restart(valkey)
    server.start()
    evict_all(server)
    assert pinned.is_served()
    space = server.statistics()
    assert (space["pins"], space["entries"]) == (["pinned"], 1)


def test_a_redis_that_goes_back_in_time(server, valkey):
    removed, replaced = Entry(server, "removed").pin(), Entry(server, "kept")
    valkey.call("SAVE")
    replaced.purge()
    kept = Entry(server, "kept").pin()
    removed.call("DELETE", "/v1/pins/removed")
    restart(valkey)
    evict_all(server)
    assert server.statistics()["pins"] == ["kept"]
    assert kept.is_served()
    assert not removed.is_served()


def test_a_purged_entry_stays_away_and_its_rebuild_is_saved(server, valkey):
    bad = Entry(server, "model").pin()
    bad.purge()
    valkey.call("FLUSHALL")
    evict_all(server)
    assert server.statistics()["entries"] == 0

    rebuilt = Entry(server, "model")
    stamp = valkey.call("HGET", "stoker:records:pin_copies", "default/model")
    server.kill()
    server.start()  # A server saves the pins as it starts, and then each minute.
    wait_until(lambda: valkey.call("HGET", "stoker:records:pin_copies", "default/model") != stamp)
    valkey.call("FLUSHALL")
    evict_all(server)
    assert rebuilt.is_served()


def test_a_redis_that_is_too_full_to_take_them_back_can_be_emptied(server, valkey):
    Entry(server, "unpinned")
    valkey.call("SAVE")
    pinned = Entry(server, "pinned").pin()
    valkey.command += ["--maxmemory", "1"]
    restart(valkey)
    evict_all(server)
    assert server.statistics()["entries"] == 0
    valkey.call("CONFIG", "SET", "maxmemory", 0)
    wait_until(pinned.is_served)
