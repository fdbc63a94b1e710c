"""The server's side of a fleet, with scripted nodes."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cache_server.processes import Stoker, wait_until
from fleet_nodes import ScriptedNode, nodes, states, version_of
from fleet_releases import ranker
from harness import run_stoker

NOTHING_ORDERED = version_of({"roll_call": 0, "orders": [], "unwanted": []})


@pytest.fixture
def server(tmp_path):
    with Stoker(tmp_path / "server") as server:
        yield server


def fleet(server, *words, **options):
    return run_stoker("fleet", *words, "--cache", server.url, **options)


def ordered(node, server):
    return [order["release"].split("@")[0] for order in node.poll(server)["orders"]]


def threads(server):
    return len(list(Path(f"/proc/{server.process.pid}/task").iterdir()))


def test_waiting_polls_hold_no_thread_or_redis_connection_and_wake_across_servers(valkey, tmp_path):
    with (
        Stoker(tmp_path / "a", "--redis", valkey.url) as a,
        Stoker(tmp_path / "b", "--redis", valkey.url) as b,
        ThreadPoolExecutor(100) as pool,
    ):
        ranker().push(a.url, "search:v1")
        before = threads(b)

        def wait_for_order(name):
            node = ScriptedNode(name)
            while not (answer := node.poll(b, NOTHING_ORDERED, 60_000))["orders"]:
                pass
            return answer["orders"][0]["release"]

        answers = pool.map(wait_for_order, (f"gpu-{i}" for i in range(100)))
        wait_until(lambda: b.metric("fleet_waiting_agents") == 100)
        assert threads(b) == before
        assert len(valkey.call("CLIENT", "LIST").splitlines()) < 30
        assert len(nodes(a)) == 100
        fleet(a, "prewarm", "search:v1")
        assert {answer.split("@")[0] for answer in answers} == {"default/search:v1"}


def test_a_server_that_stops_sends_its_waiting_agents_away(server):
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(ScriptedNode("gpu").poll, server, NOTHING_ORDERED, 60_000)
        wait_until(lambda: server.metric("fleet_waiting_agents") == 1)
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(RuntimeError, match="503: the server is stopping"):
            poll.result()
    assert server.process.wait() == 0


@pytest.mark.parametrize("backend", ["disk", "redis"])
def test_orders_and_states_survive_a_kill(backend, valkey, tmp_path):
    with Stoker(tmp_path / "s", *(["--redis", valkey.url] if backend == "redis" else [])) as server:
        ranker().push(server.url, "search:v1")
        node = ScriptedNode("gpu")
        node.poll(server)
        fleet(server, "prewarm", "search:v1")
        assignment = node.poll(server)
        node.claim(assignment, "failed", "the disk is full")
        node.poll(server)
        server.kill()
        server.start()
        assert (states(server), nodes(server)["gpu"]["reason"]) == (
            {"gpu": "failed"},
            "the disk is full",
        )
        assert node.poll(server) == assignment


def test_a_node_follows_the_newest_order_that_selects_it(server):
    for tag in ("v1", "v2", "v3"):
        ranker().push(server.url, f"search:{tag}")
    canary, other = ScriptedNode("canary", ring="1"), ScriptedNode("other", ring="2")
    assert ordered(canary, server) == ordered(other, server) == []

    fleet(server, "prewarm", "search:v1")
    fleet(server, "prewarm", "search:v2", "--selector", "ring=1")
    assert ordered(canary, server) == ["default/search:v2"]
    assert ordered(other, server) == ["default/search:v1"]
    fleet(server, "cancel", "search", "--selector", "ring=1")
    assert ordered(canary, server) == ["default/search:v1"]

    fleet(server, "prewarm", "search:v2", "--selector", "ring=1")
    fleet(server, "prewarm", "search:v3")
    assert ordered(canary, server) == ordered(other, server) == ["default/search:v3"]
    assert len(json.loads(fleet(server, "status", "--json").stdout)["orders"]) == 1
    fleet(server, "cancel", "search")
    assert (ordered(other, server), other.poll(server)["unwanted"]) == ([], ["search"])
    assert "no such order" in fleet(server, "cancel", "search", status=1).stderr


def test_an_order_keeps_its_release_from_eviction_after_the_tag_has_moved(server, tmp_path):
    digest = ranker(1).push(server.url, "search:latest")
    ScriptedNode("gpu").poll(server)
    fleet(server, "prewarm", "search:latest")
    ranker(2).push(server.url, "search:latest")

    def prewarm_after_gc(store, status):
        run_stoker("gc", "--cache", server.url, "--max-size", "0")
        environment = os.environ | {"STOKER_CACHE_DIR": str(tmp_path / store)}
        flags = ["--arch", "sm_90", "--cache", server.url]
        run_stoker("prewarm", f"search@{digest}", *flags, status=status, env=environment)

    prewarm_after_gc("while ordered", 0)
    fleet(server, "cancel", "search")
    prewarm_after_gc("afterwards", 1)


def test_a_silent_node_is_lost_then_forgotten(tmp_path):
    with Stoker(tmp_path, "--node-timeout", "200ms") as server:
        ScriptedNode("gpu").poll(server)
        wait_until(lambda: server.metric('fleet_nodes{state="lost"}') == 1)
        assert "no heartbeat for" in fleet(server, "status").stdout
        fleet(server, "forget", "gpu")
        assert nodes(server) == {}
        assert "no such node" in fleet(server, "forget", "gpu", status=1).stderr


def test_each_role_may_do_its_own_part_in_its_own_namespace(tmp_path):
    def token(role, space="default"):
        flags = ["--tokens", tmp_path / "tokens", "--role", role, "--namespace", space]
        secret = run_stoker("token", f"{role}-{space}", *flags).stdout.strip()
        return {"Authorization": f"Bearer {secret}"}

    tokens = {role: token(role) for role in ("read", "write", "agent", "deploy", "admin")}
    stranger = token("admin", "speech")
    with Stoker(tmp_path / "server", "--tokens", tmp_path / "tokens") as server:

        def who_may(request):
            method, path = request.split()
            assert server.request(method, path)[0] == 401
            assert server.request(method, path, **stranger)[0] == 403
            return {r for r, t in tokens.items() if server.request(method, path, **t)[0] != 403}

        assert who_may("POST /v1/fleet/polls") == {"agent", "admin"}
        assert who_may("GET /v1/fleet/nodes") == who_may("GET /v1/releases") == set(tokens)
        for request in ("POST orders", "DELETE orders/a", "POST roll-calls", "DELETE nodes/a"):
            assert who_may(request.replace(" ", " /v1/fleet/")) == {"deploy", "admin"}
        for path in ("/v1/entries", "/v1/blobs", "/v1/releases/search:v1"):
            assert who_may(f"PUT {path}") == {"write", "admin"}

        ScriptedNode("secret-node").poll(server, **tokens["agent"])
        assert nodes(server, "/ns/speech", **stranger) == {}
        assert b"secret-node" in server.request("GET", "/", **tokens["read"])[1]
        assert b"secret-node" not in server.request("GET", "/", **stranger)[1]
        assert b"secret-node" not in server.request("GET", "/metrics")[1]


def test_what_a_node_reports_is_limited_and_stays_text(server):
    ranker().push(server.url, "search:v1")
    node = ScriptedNode("gpu")
    node.poll(server)
    fleet(server, "prewarm", "search:v1")
    assignment = node.poll(server)
    markup = "<img src=x onerror=\"alert('x')\">"
    node.node["gpus"][0]["name"] = markup
    node.claim(assignment, "failed", markup + "\x1b[2J")
    node.poll(server)
    page = server.request("GET", "/")[1].decode()
    assert (page.count("&#60;img src=x"), page.count("<img")) == (2, 0)
    assert markup + "?[2J" in fleet(server, "status").stdout

    def refusal():
        with pytest.raises(RuntimeError) as error:
            node.poll(server)
        return str(error.value)

    node.claim(assignment, "failed", "x" * 200_000)
    assert refusal().startswith("413")
    node.claim(assignment, "idle")
    assert "only a server" in refusal()
    node.node["gpus"][0]["driver"] = 0
    node.claim(assignment, "verified")
    assert "without a driver" in refusal()
    assert states(server) == {"gpu": "failed"}
