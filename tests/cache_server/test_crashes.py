"""`kill -9` during uploads. STOKER_KILL_ROUNDS=100 is the long form."""

import http.client
import itertools
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cache_server import wire
from cache_server.processes import Stoker, wait_until

WRITERS = 4


class Upload:
    """An entry or one of Bazel's files, made from its number."""

    def __init__(self, number):
        self.number = number
        self.is_acknowledged = False

    def requests(self):
        """The upload, the download, and the download's body if it is there or absent."""
        source = random.Random(self.number)
        data = source.randbytes(source.choice([100, 5_000, 5_000, 80_000, 700_000]))
        key = wire.digest(data)
        if self.number % 2:
            path = f"/cas/{key.hex()}"
            return ("PUT", path, data), ("GET", path), (200, data), (404, b"not stored\n")
        body = wire.batch({key: [b"shared", data], wire.digest(key): [data[:50]]})
        lookup = ("POST", "/v1/lookup", wire.key_list([key, wire.digest(key)]))
        return ("PUT", "/v1/entries", body), lookup, (200, body), (200, wire.batch({}))

    def send(self, server):
        assert server.request(*self.requests()[0])[0] == 200
        self.is_acknowledged = True

    def check(self, server):
        _, download, whole, absent = self.requests()
        allowed = [whole] if self.is_acknowledged else [whole, absent]
        is_right = server.request(*download) in allowed
        assert is_right, f"upload {self.number}"


@pytest.fixture(params=["disk", "cluster"])
def backends(request):
    if request.param == "disk":
        return []
    valkey, s3 = map(request.getfixturevalue, ("valkey", "s3"))
    return ["--redis", valkey.url, "--s3", s3.url + "/crashes"]


def test_every_acknowledged_upload_is_whole_and_none_is_partial(tmp_path, backends):
    rounds = int(os.environ.get("STOKER_KILL_ROUNDS", "5"))
    chance = random.Random(0)
    numbers = itertools.count()
    everything = []

    def write_until_killed(uploads):
        try:
            while True:
                uploads.append(upload := Upload(next(numbers)))
                upload.send(server)
        except (OSError, http.client.HTTPException):
            pass

    with Stoker(tmp_path, *backends) as server, ThreadPoolExecutor(WRITERS) as pool:
        for _ in range(rounds):
            uploads = []
            writers = [pool.submit(write_until_killed, uploads) for _ in range(WRITERS)]
            try:
                wait_until(lambda uploads=uploads: any(u.is_acknowledged for u in uploads))
                time.sleep(chance.uniform(0, 0.05))
            finally:
                server.kill()
            for writer in writers:
                writer.result()
            server.start()
            for upload in uploads:
                upload.check(server)
            everything += uploads
        for upload in everything:
            upload.check(server)
    acknowledged = sum(upload.is_acknowledged for upload in everything)
    print(f"{rounds} kills, {acknowledged} of {len(everything)} uploads acknowledged")
    # With Redis, servers may share the folder, so only the hourly sweep empties it.
    assert backends or not list(tmp_path.glob("data/staging/*"))


def test_a_restart_over_budget_serves_at_once_and_evicts_in_the_background(tmp_path):
    keys = [wire.digest(wire.integer(number)) for number in range(100_000)]
    with Stoker(tmp_path) as server:
        for start in range(0, len(keys), 20_000):
            body = wire.batch(dict.fromkeys(keys[start : start + 20_000], (b"blob",)))
            assert server.request("PUT", "/v1/entries", body)[0] == 200
        server.kill()
        server.command += ["--max-size", "1M"]
        server.start()
        last = max(keys[-20_000:])
        newest = ("POST", "/v1/lookup", wire.key_list([last]))
        hit = (200, wire.batch({last: [b"blob"]}))
        assert server.request(*newest) == hit
        assert server.metric("evicted_items_total") == 0  # It counts them when it has finished.
        wait_until(lambda: server.metric("evicted_items_total") > 0)
        assert server.statistics()["bytes"] <= 1 << 20
        assert server.request(*newest) == hit
