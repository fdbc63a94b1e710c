"""Builds succeed through each outage, and the servers recover unaided."""

import json
import os
import select
import signal
import socket
import socketserver
import threading

from cache_server import wire
from cache_server.processes import Nginx, Sentinel, Stoker, Valkey, wait_until


def expect_recovery(builder, server):
    wait_until(server.is_ready)
    assert builder.build(server.url).warnings == []
    builder.expect_hit(server.url)


def test_a_redis_restart(builder, valkey, tmp_path):
    with Stoker(tmp_path / "server", "--redis", valkey.url) as server:
        during = builder.start(server.url)
        wait_until(lambda: server.metric("leases_total") > 0)
        valkey.kill()
        assert builder.finish(during).compiled == builder.kernels
        wait_until(lambda: not server.is_ready())
        builder.expect_miss(server.url, "HTTP 503")
        valkey.start()
        expect_recovery(builder, server)
        wait_until(lambda: any(event["event"] == "recovered" for event in server.events()))


def test_a_redis_that_hangs_or_is_full(builder, valkey, tmp_path):
    with Stoker(tmp_path / "server", "--redis", valkey.url) as server:
        valkey.process.send_signal(signal.SIGSTOP)
        builder.expect_miss(server.url, server.url)
        assert server.request("GET", "/healthz")[0] == 200
        wait_until(lambda: not server.is_ready())
        valkey.process.send_signal(signal.SIGCONT)
        expect_recovery(builder, server)

        valkey.call("CONFIG", "SET", "maxmemory", 1)
        builder.expect_hit(server.url)
        builder.expect_miss(server.url + "/ns/other", "it is full")
        assert json.loads(server.request("POST", "/v1/gc?max_size=0")[1])["bytes"] == 0


def test_a_sentinel_failover(builder, tmp_path):
    with (
        Valkey(tmp_path / "master", "--repl-diskless-sync-delay", 0, password="pw") as master,
        Valkey(
            tmp_path / "replica", "--replicaof", "127.0.0.1", master.port, password="pw"
        ) as replica,
    ):
        wait_until(lambda: "state=online" in master.call("INFO", "replication"))
        with (
            Sentinel(tmp_path / "dead", master) as dead,
            Sentinel(tmp_path / "live", master) as live,
        ):
            dead.kill()
            url = f"redis+sentinel://:pw@127.0.0.1:{dead.port},127.0.0.1:{live.port}/main"
            with Stoker(tmp_path / "server", "--redis", url) as server:
                builder.expect_miss(server.url)
                wait_until(
                    lambda: (
                        replica.call("EXISTS", f"stoker:item:default/entry/{builder.keys[0]}")
                        == "1"
                    )
                )
                wait_until(
                    lambda: "master-link-status\nok" in live.call("SENTINEL", "REPLICAS", "main")
                )
                master.kill()
                builder.build(server.url + "/ns/during")
                wait_until(lambda: replica.call("ROLE").startswith("master"))
                wait_until(lambda: server.request("GET", "/v1/stats")[0] == 200)
                builder.expect_hit(server.url)
                builder.expect_miss(server.url + "/ns/after")
                builder.expect_hit(server.url + "/ns/after")


def test_an_s3_outage(builder, large_builder, valkey, s3, tmp_path):
    large, later = os.urandom(300_000), os.urandom(300_000)
    path = {data: f"/cas/{wire.digest(data).hex()}" for data in (large, later)}
    flags = ["--redis", valkey.url, "--s3", s3.url + "/outage", "--hot-size", 0]
    with Stoker(tmp_path / "server", *flags) as server:
        assert server.request("PUT", path[large], large)[0] == 200
        large_builder.expect_miss(server.url)
        large_builder.expect_hit(server.url)
        s3.kill()
        try:
            wait_until(lambda: not server.is_ready())
            large_builder.expect_miss(server.url, "HTTP 503")  # Its lookup fails,
            large_builder.expect_miss(server.url + "/ns/new", "HTTP 503")  # and here its upload.
            # This one's blobs are small, and so are in Redis.
            builder.expect_miss(server.url)
            builder.expect_hit(server.url)
            assert server.request("GET", path[large])[0] == 503
            assert server.request("PUT", path[later], later)[0] == 503
        finally:
            s3.start()
        wait_until(server.is_ready)
        wait_until(lambda: server.request("GET", path[large]) == (200, large))
        assert server.request("GET", path[later])[0] == 404
        assert server.request("PUT", path[later], later)[0] == 200
        large_builder.expect_hit(server.url)
        for _ in range(2):
            large_builder.expect_hit(server.url + "/ns/new")  # Its kernels had reached Redis.


def test_an_s3_that_hangs(large_builder, valkey, s3, tmp_path):
    flags = ["--redis", valkey.url, "--s3", s3.url + "/hang", "--hot-size", 0, "--threads", 1]
    with Stoker(tmp_path / "server", *flags) as server:
        large_builder.expect_miss(server.url)
        s3.process.send_signal(signal.SIGSTOP)
        try:
            large_builder.expect_miss(server.url, server.url)
            # The one I/O thread is free, though the lookup still waits for S3.
            assert server.request("GET", "/healthz")[0] == 200
        finally:
            s3.process.send_signal(signal.SIGCONT)
        expect_recovery(large_builder, server)


def test_the_loss_of_one_server(builder, valkey, tmp_path):
    flags = ["--redis", valkey.url]
    with Stoker(tmp_path / "a", *flags) as first, Stoker(tmp_path / "b", *flags) as second:
        upstream = (
            f"upstream pair {{ server 127.0.0.1:{first.port}; server 127.0.0.1:{second.port}; }}"
        )
        location = (
            "location / { proxy_pass http://pair; proxy_next_upstream error non_idempotent; }"
        )
        with Nginx(tmp_path / "balancer", location, upstream) as balancer:
            during = builder.start(balancer.url)
            wait_until(lambda: first.metric("requests_total") > 0)
            first.kill()
            assert builder.finish(during).warnings == []
            builder.expect_hit(balancer.url)
        builder.expect_miss(first.url, "Connection refused")
        first.start()
        builder.expect_hit(first.url)


def test_an_upload_survives_the_loss_of_an_answer_from_redis(valkey, s3, tmp_path):
    lost = []

    class Relay(socketserver.BaseRequestHandler):
        """Hangs up once, after Redis has stored an item and before it can say so."""

        def handle(self):
            with socket.create_connection(("127.0.0.1", valkey.port)) as redis:
                other, is_storing = {redis: self.request, self.request: redis}, False
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    if source is redis and is_storing and not lost:
                        lost.append(data)
                        return
                    is_storing = b"unpack(ARGV" in data or (is_storing and source is not redis)
                    other[source].sendall(data)

    large = os.urandom(300_000)
    path = f"/cas/{wire.digest(large).hex()}"
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        redis_url = f"redis://127.0.0.1:{relay.server_address[1]}"
        with Stoker(tmp_path / "server", "--redis", redis_url, "--s3", s3.url + "/lost") as server:
            assert server.request("PUT", path, large)[0] == 200
            assert lost == [b":1\r\n"]
            assert server.request("GET", path) == (200, large)
        relay.shutdown()
